"""A folder of documents as a table: a row for each, with what a sheet in that folder says of it."""

from collections.abc import Callable
from pathlib import Path

from robustqa.data.formats.documents import files_in, read_documents
from robustqa.data.tables.table import Record, Table, is_blank
from robustqa.errors import InputError

FILE = "file"
_SHEETS = (".csv", ".tsv", ".xlsx")


def read_folder(folder: Path, encoding: str | None, open_sheet: Callable[[Path], Table]) -> Table:
    """The columns are `id`, which is the file's path in the folder, `text`, and the sheet's others."""
    paths = files_in(folder)
    tables = (open_sheet(path) for path in paths if path.parent == folder and path.suffix.lower() in _SHEETS)
    sheets = [table for table in tables if _file_column(table)]
    if len(sheets) > 1:
        raise InputError(f"{folder}: {sheets[0].source} and {sheets[1].source} both have a column {FILE!r}; keep one")
    others = [path for path in paths if not sheets or str(path) != sheets[0].source]
    documents = read_documents(others, encoding, str(folder))
    texts = {own.path.relative_to(folder).as_posix(): "\n\n".join(own.pages) for own in documents}
    columns, known = (
        _known_rows(sheets[0], {path.relative_to(folder).as_posix() for path in paths}) if sheets else ([], {})
    )
    records = [Record(name, {**known.get(name, {}), "id": name, "text": text}) for name, text in texts.items()]
    return Table(str(folder), ["id", "text", *columns], records.__iter__, header=["id", *columns])


def _file_column(sheet: Table) -> str | None:
    return next((name for name in sheet.columns if name.casefold() == FILE), None)


def _known_rows(sheet: Table, names: set[str]) -> tuple[list[str], dict[str, dict[str, object]]]:
    key = str(_file_column(sheet))
    columns, rows = [name for name in sheet.columns if name != key], dict[str, dict[str, object]]()
    if clash := [name for name in columns if name.casefold() in ("id", "text")]:
        raise sheet.error(f"the column {clash[0]!r} is made from the folder's files; rename it")
    for record in sheet.records():
        name = "" if is_blank(cell := record.cells.get(key)) else str(cell).strip().replace("\\", "/")
        if record.fault or name not in names or name in rows:
            cause = "has a row already" if name in rows else "is not in the folder"
            raise sheet.error(record.place, record.fault or f"the file {name!r} {cause}")
        rows[name] = {column: record.cells.get(column) for column in columns}
    return columns, rows
