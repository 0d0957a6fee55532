"""Excel workbooks, as their cells show."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from datetime import datetime, time
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

from robustqa.data.files.limits import MAX_TEXT_CHARACTERS, require_size
from robustqa.data.tables.columns import surely_data
from robustqa.data.tables.table import HEADER_SEARCH_ROWS, IsHeader, Table, find_header, table_of_grid
from robustqa.errors import InputError, reported_as

_BLOCK = 2**22
_CELL_BYTES = 4 * MAX_TEXT_CHARACTERS
_NEW_CELL = re.compile(rb"<(?:\w+:)?(?:c|si|row|mergeCell|hyperlink|dataValidation|cfRule)[ >/]")
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)["']""")
# Excel shows its two short date formats in the reader's own locale. These are the American forms.
_LOCAL_FORMATS = {"mm-dd-yy": "m/d/yyyy", "m/d/yy h:mm": "m/d/yyyy h:mm"}


def read_workbook(path: Path, is_header: IsHeader, sheet: str | None) -> Table:
    """The named sheet, else the visible one whose header is most surely that of data."""
    merged = _scan(path)
    with _workbook(path) as book:
        names = [each.title for each in book.worksheets]
        visible = [each.title for each in book.worksheets if each.sheet_state == "visible"]
        ranges = {each.title: merged.get(each._worksheet_path, set()) for each in book.worksheets}
    if not visible or sheet not in (None, *names):
        raise InputError(f"{path}: no sheet {sheet!r}; the sheets are {', '.join(names)}")
    headers = {}
    for name in [sheet] if sheet else visible:
        rows = list(islice(_sheet_rows(path, name, set()), HEADER_SEARCH_ROWS))
        known, width, index = find_header(rows, is_header)
        headers[name] = (known, known and surely_data(rows[index]), width > 0), index
    chosen = max(headers, key=lambda name: headers[name][0])
    table = table_of_grid(str(path), partial(_sheet_rows, path, chosen, ranges[chosen]), headers[chosen][1])
    if sum(known for (known, *_), _ in headers.values()) > 1:
        table.notes.append(f"read only the sheet {chosen!r}; --sheet names another of {', '.join(names)}")
    return replace(table, sheet=chosen)


def _reading(path: Path) -> AbstractContextManager[None]:
    return reported_as(lambda cause: f"{path}: not a readable xlsx file ({cause})")


def _scan(path: Path) -> dict[str, set[bytes]]:
    """Each part's merged ranges, which openpyxl does not give as it streams. Refuses a cell that it would choke on."""
    merged: dict[str, set[bytes]] = {}
    with _reading(path), zipfile.ZipFile(path) as archive:
        require_size(path, sum(member.file_size for member in archive.infolist()), decompressed=True)
        for name in (name for name in archive.namelist() if re.search("worksheets/[^/]*$|(?i:sharedstrings)", name)):
            with archive.open(name) as part:
                unbroken, text = 0, b""
                while block := part.read(_BLOCK):
                    text = text[-200:] + block  # a tag may lie across two blocks
                    unbroken = 0 if _NEW_CELL.search(text) else unbroken + len(block)
                    if unbroken > _CELL_BYTES:
                        raise InputError(
                            f"{path}: {name}: a cell is over the limit of {MAX_TEXT_CHARACTERS:,} characters"
                        )
                    merged.setdefault(name, set()).update(_MERGED.findall(text))
    return merged


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    import openpyxl

    # By handle, because openpyxl refuses a name that does not end in .xlsx.
    with _reading(path), path.open("rb") as file:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which we do not read
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        yield book


def _sheet_rows(path: Path, name: str, merged: set[bytes]) -> Iterator[list[str]]:
    """A merged cell belongs to each row that it covers. It does not spread sideways, where it is mostly a title."""
    from openpyxl.utils import range_boundaries

    bottoms: dict[int, dict[int, int]] = {}
    for left, top, _, bottom in (range_boundaries(cells.decode()) for cells in merged):
        bottoms.setdefault(top, {})[left - 1] = bottom
    above: dict[int, tuple[str, int]] = {}
    with _workbook(path) as book:
        book[name].reset_dimensions()  # some writers state a wrong size, and rows beyond it would be lost
        for number, row in enumerate(book[name].iter_rows(), 1):
            cells = dict(enumerate(map(_as_shown, row)))
            above = {column: span for column, span in above.items() if span[1] >= number}
            if any(cells.values()):  # else the row is only the lower part of the one above
                cells |= {column: text for column, (text, _) in above.items()}
            above |= {column: (cells.get(column, ""), last) for column, last in bottoms.get(number, {}).items()}
            yield [cells.get(column, "") for column in range(max(cells, default=-1) + 1)]


def _as_shown(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    value, layout = cell.value, cell.number_format
    if value is None or isinstance(value, str):
        return unescape(value or "")
    if isinstance(value, datetime) and value.time() == time() and re.fullmatch("(?i)yyyy-mm-dd hh?:mm:ss", layout):
        return value.date().isoformat()  # programs give every date this format, which no one chose
    if layout not in ("General", "@") or isinstance(value, bool):
        formatter = _formatter()
        with suppress(Exception):  # a format that the library lacks
            if (shown := formatter.format(_LOCAL_FORMATS.get(layout, layout), value).strip()).strip("#"):
                return shown
    # General has as many digits as the column is wide. All of them are kept.
    return f"{value:.15g}" if isinstance(value, float) else str(value)


@cache
def _formatter() -> Any:
    from ssf import SSF

    return SSF(locale_support=False, errors="raise")  # its locales fail with today's Babel
