"""Excel workbooks and Parquet files."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime, time
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from robustqa.data.files.limits import require_size
from robustqa.data.tables.table import HEADER_SEARCH_ROWS, IsHeader, Record, Table, find_header, table_of_grid
from robustqa.errors import InputError, reported_as


def _reading(path: Path, kind: str) -> AbstractContextManager[None]:
    return reported_as(lambda cause: f"{path}: not a readable {kind} file ({cause})")


def read_parquet(path: Path) -> Table:
    import pyarrow.parquet

    with _reading(path, "Parquet"), pyarrow.parquet.ParquetFile(path) as file:
        columns, groups = file.schema_arrow.names, map(file.metadata.row_group, range(file.num_row_groups))
        require_size(path, sum(group.total_byte_size for group in groups), decompressed=True)

    def records() -> Iterator[Record]:
        number = size = 0
        with _reading(path, "Parquet"), pyarrow.parquet.ParquetFile(path) as file:
            for batch in file.iter_batches(64):
                size += batch.nbytes  # a value that repeats is stored once, so the metadata can understate this
                require_size(path, size, decompressed=True)
                for cells in batch.to_pylist():
                    number += 1
                    yield Record(f"row {number}", cells)

    return Table(str(path), columns, records)


def read_workbook(path: Path, is_header: IsHeader, sheet: str | None) -> Table:
    """The named sheet, else the first with a header."""
    with _reading(path, "xlsx"), zipfile.ZipFile(path) as archive:
        require_size(path, sum(member.file_size for member in archive.infolist()), decompressed=True)
    with _workbook(path) as book:
        names = [each.title for each in book.worksheets]
    if not names or sheet not in (None, *names):
        raise InputError(f"{path}: no sheet {sheet!r}; the sheets are {', '.join(names)}")
    headers = {
        name: find_header(list(islice(_sheet_rows(path, name), HEADER_SEARCH_ROWS)), is_header)
        for name in ([sheet] if sheet else names)
    }
    chosen = max(headers, key=lambda name: headers[name][0])
    table = table_of_grid(str(path), partial(_sheet_rows, path, chosen), headers[chosen][2])
    if sum(known for known, _, _ in headers.values()) > 1:
        table.notes.append(f"read only the sheet {chosen!r}; --sheet names another of {', '.join(names)}")
    return table


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    import openpyxl

    # By handle, because openpyxl refuses a name that does not end in .xlsx.
    with _reading(path, "xlsx"), path.open("rb") as file:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which we do not read
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        yield book


def _sheet_rows(path: Path, name: str) -> Iterator[list[str]]:
    with _workbook(path) as book:
        book[name].reset_dimensions()  # some writers state a wrong size, and rows beyond it would be lost
        for row in book[name].iter_rows():
            yield [_as_shown(cell) for cell in row]


def _as_shown(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    value = cell.value
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if type(value) in (int, float) and value == int(value):
        digits = len(cell.number_format) if set(cell.number_format) == {"0"} else 1
        return str(int(value)).zfill(digits)
    return "" if value is None else unescape(str(value))
