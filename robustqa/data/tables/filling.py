"""A user's table, written out again with some cells filled in."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from robustqa.data.files.predictions import as_text_cell
from robustqa.data.files.workbooks import SHEET_CELL, Sheets, edit_workbook, write_workbook
from robustqa.data.files.writing import staged
from robustqa.data.tables.columns import SPANS
from robustqa.data.tables.table import Record, Table, is_missing

# Each of the table's records, with its new cells by column.
Changes = Iterable[tuple[Record, Mapping[str, str]]]


def require_room(table: Table, path: Path) -> None:
    """Refuse, before any work is done, a cell that a new workbook could not hold."""
    for record in table.records() if path.suffix.lower() == ".xlsx" and not table.sheet else ():
        if any(
            len(cell) > SHEET_CELL
            for cell in map(record.cells.get, table.header or table.columns)
            if isinstance(cell, str)
        ):
            raise table.error(record.place, f"a workbook's cell holds at most {SHEET_CELL:,} characters; write a CSV")


def write_filled(path: Path, table: Table, columns: Sequence[str], changes: Changes, more: Sheets) -> None:
    """`columns` that the table lacks are added. A workbook also gets `more` sheets, which are read last."""
    header = list(table.header or (name for name in table.columns if name != SPANS))
    added = [name for name in columns if name not in header]
    with staged(path) as new:
        if path.suffix.lower() == ".xlsx" and table.sheet:
            edit_workbook(Path(table.source), new, table.sheet, _cells(table, added, changes), more)
        elif path.suffix.lower() == ".xlsx":
            write_workbook(new, {"filled": _rows([*header, *added], changes), **more})
        else:
            with new.open("w", encoding="utf-8-sig", newline="") as file:
                rows = (map(_inert, row) for row in _rows([*header, *added], changes))
                csv.writer(file, "excel-tab" if path.suffix.lower() == ".tsv" else "excel").writerows(rows)


def _cells(table: Table, added: Sequence[str], changes: Changes) -> Iterator[tuple[int, int, str]]:
    places = {name: column for column, name in enumerate([*table.header, *added], 1)}
    yield from ((table.header_row, places[name], name) for name in added)
    for record, cells in changes:
        yield from ((record.row, places[name], text) for name, text in cells.items())


def _rows(header: list[str], changes: Changes) -> Iterator[list[Any]]:
    yield header
    for record, cells in changes:
        own = [cells[name] if name in cells else record.cells.get(name) for name in header]
        yield [_plain(cell) for cell in own]


def _plain(cell: Any) -> Any:
    if is_missing(cell):
        return None
    return json.dumps(cell, ensure_ascii=False, default=str) if isinstance(cell, list | dict) else cell


def _inert(cell: Any) -> Any:
    """A signed number is no formula, and stays a number."""
    return as_text_cell(cell) if isinstance(cell, str) and not re.fullmatch(r"[-+][\d.,]+", cell) else cell
