"""Named cells in numbered rows: what every file format, and every Python container, is first turned into."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from robustqa.errors import InputError
from robustqa.runtime.cells import is_blank as is_blank
from robustqa.runtime.cells import is_missing as is_missing

HEADER_SEARCH_ROWS = 50
_LONGEST_NAME, _MOST_COLUMNS = 1000, 16_384
IsHeader = Callable[[Sequence[str]], bool]


@dataclass(frozen=True)
class Record:
    """`place` is what a person would look for, such as "row 7". `fault` says why the cells cannot be trusted.

    `skipped` says why a labelling tool does not stand behind the row's label.
    """

    place: str
    cells: Mapping[str, Any]
    fault: str | None = None
    skipped: str | None = None
    row: int = 0  # in a grid, counted from 1


@dataclass(frozen=True)
class Table:
    """`records` can be called again, and reads the source anew. `source` is empty for Python data.

    `notes` are logged once, after a reading that found no fault.
    """

    source: str
    columns: Sequence[str]
    records: Callable[[], Iterator[Record]]
    notes: list[str] = field(default_factory=list)
    # Of a grid: its header with any blank names, that row's number, and in a workbook the sheet.
    header: Sequence[str] = ()
    header_row: int = 0
    sheet: str | None = None

    def error(self, *parts: str) -> InputError:
        return InputError(": ".join(filter(None, (self.source, *parts))))


def table_of_mappings(source: str, items: Callable[[], Iterable[tuple[str, Any]]], sample: int | None = 1000) -> Table:
    """From (place, mapping) pairs. The columns are the keys of the first `sample` rows."""

    def records() -> Iterator[Record]:
        for place, item in items():
            if isinstance(item, Mapping):
                yield Record(place, item)
            else:
                yield Record(place, {}, f"expected named fields, not a {type(item).__name__}")

    columns = {key: None for record in islice(records(), sample) for key in record.cells if isinstance(key, str)}
    return Table(source, list(columns), records)


def table_of_python(data: Any) -> Table:
    """From mappings, a mapping of columns, a pandas frame or a `datasets.Dataset`."""
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        rows = data.to_dict("records")
    elif isinstance(data, Mapping):
        rows = rows_of_columns(data) or [dict(data)]
    elif isinstance(data, Iterable) and not isinstance(data, str | bytes):
        rows = list(data)
    else:
        raise InputError(f"examples: expected a list, a frame or a Dataset, not a {type(data).__name__}")
    return table_of_mappings("", lambda: ((f"example {index}", row) for index, row in enumerate(rows)), None)


def rows_of_columns(columns: Mapping[str, Any]) -> list[dict[str, Any]] | None:
    """None unless the values are lists of one length, or all mappings, as pandas writes them."""
    values = list(columns.values())
    if values and all(isinstance(value, Mapping) for value in values):
        keys = dict.fromkeys(key for value in values for key in value)
        return [{name: value.get(key) for name, value in columns.items()} for key in keys]
    if values and all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]
    return None


def find_header(first_rows: Sequence[Sequence[str]], is_header: IsHeader) -> tuple[bool, int, int]:
    """Whether a row has known column names, its count of names, and its index. Failing that, the first widest row."""
    first_rows = [[cell[:_LONGEST_NAME] for cell in row[:_MOST_COLUMNS]] for row in first_rows]
    widths = [sum(bool(cell.strip()) for cell in row) for row in first_rows] or [0]
    # Under a row as wide, a sentence beside a word such as "comment" is an example with that label.
    terse = [all(len(cell.split()) < 4 for cell in row) for row in first_rows]
    known = [
        index
        for index, row in enumerate(first_rows)
        if is_header(row) and (terse[index] or widths[index] > max(widths[:index], default=0))
    ]
    # A title of one cell may happen to be a column's name.
    index = next((index for index in known if widths[index] > 1), known[0] if known else widths.index(max(widths)))
    return index in known, widths[index], index


def table_of_grid(source: str, rows: Callable[[], Iterable[Sequence[str]]], header_at: int) -> Table:
    """Rows are numbered as a spreadsheet shows them. Empty rows, and all above the header, hold no example."""
    header = [cell.strip() for cell in next(islice(rows(), header_at, None), [])]

    def records() -> Iterator[Record]:
        for number, row in islice(enumerate(rows(), 1), header_at + 1, None):
            if not any(cell.strip() for cell in row):
                continue
            cells, fault = dict(zip(header, row, strict=False)), None
            if header[-1] == "gold_label" and len(row) > len(header):  # SNLI has one to five votes before it
                cells["gold_label"] = row[-1]
            elif any(cell.strip() for cell in row[len(header) :]):
                fault = f"{len(row)} cells under {len(header)} columns; put quotes round a cell that holds a separator"
            yield Record(f"row {number}", cells, fault, row=number)

    return Table(source, [name for name in header if name], records, header=header, header_row=header_at + 1)
