"""Writing workbooks, in which a user's text stays text."""

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

Sheets = Mapping[str, Iterable[Sequence[Any]]]
SHEET_ROWS, SHEET_CELL = 1_048_576, 32_767
UNSURE_COLOUR = "FFE699"


class Unsure(str):
    """A text whose cell is to be shaded."""


def write_workbook(path: Path, sheets: Sheets) -> None:
    """Row by row, in flat memory."""
    from openpyxl import Workbook

    book = Workbook(write_only=True)
    for name, rows in sheets.items():
        with closing(book.create_sheet(name)) as sheet:
            _append(sheet, rows)
    book.save(path)


def edit_workbook(source: Path, path: Path, name: str, cells: Iterable[tuple[int, int, str]], more: Sheets) -> None:
    """A copy of `source`, with texts at some (row, column) of one sheet, counted from 1, and with `more` sheets."""
    import openpyxl

    with source.open("rb") as file, warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(file, rich_text=True)
    sheet = book[name]
    for row, column, text in cells:
        if isinstance(cell := sheet.cell(row, column), openpyxl.cell.MergedCell):
            sheet.unmerge_cells(str(next(each for each in sheet.merged_cells if cell.coordinate in each)))
        _put(sheet.cell(row, column), text)
    for title, rows in more.items():
        _append(book.create_sheet(title), rows)
    book.save(path)


def _append(sheet: Any, rows: Iterable[Sequence[Any]]) -> None:
    from openpyxl.cell import WriteOnlyCell

    for number, row in enumerate(rows):
        if number == SHEET_ROWS:
            raise ValueError(f"a sheet holds at most {SHEET_ROWS:,} rows; write a CSV")
        sheet.append([_put(WriteOnlyCell(sheet), cell) if isinstance(cell, str) else cell for cell in row])


def _put(cell: Any, text: str) -> Any:
    from openpyxl.styles import PatternFill

    # Excel's own escape, for what XML cannot hold and for text that would read as such an escape.
    unsafe = r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)"
    escaped = re.sub(unsafe, lambda found: f"_x{ord(found[0]):04X}_", text)
    if len(escaped) > SHEET_CELL:
        raise ValueError(f"a sheet's cell holds at most {SHEET_CELL:,} characters; write a CSV")
    cell.value = str(escaped) or None
    cell.data_type = "s" if escaped else "n"  # never a formula or an error code
    if isinstance(text, Unsure):
        cell.fill = PatternFill("solid", start_color=UNSURE_COLOUR)
    return cell
