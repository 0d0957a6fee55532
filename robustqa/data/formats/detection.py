"""Any supported file as a table. The content decides the format, since the course's files have no extension."""

import json
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from robustqa.data.files.json_files import parse_json, validated
from robustqa.data.files.limits import read_bytes
from robustqa.data.files.text_files import TextFile
from robustqa.data.formats.annotations import flatten_annotations
from robustqa.data.formats.conll import is_conll, read_conll
from robustqa.data.formats.delimited import read_delimited
from robustqa.data.formats.document_folders import FILE, read_folder
from robustqa.data.formats.parquet import read_parquet
from robustqa.data.formats.passages import flatten_passages
from robustqa.data.formats.workbook import read_workbook
from robustqa.data.tables.layout import Layout
from robustqa.data.tables.table import IsHeader, Table, rows_of_columns, table_of_mappings, table_of_python
from robustqa.errors import InputError

_PEEK_CHARACTERS = 2**20


def open_table(source: Any, layout: Layout, is_header: IsHeader) -> Table:
    """A row for each example, from a file, a folder of documents or from rows in Python."""
    is_file = isinstance(source, str | os.PathLike)
    table = _read_file(Path(source), layout, is_header) if is_file else table_of_python(source)
    return flatten_passages(table) if "qas" in table.columns else flatten_annotations(table)


def _read_file(path: Path, layout: Layout, is_header: IsHeader) -> Table:
    if path.is_dir():
        return read_folder(
            path,
            layout.encoding,
            partial(_read_file, layout=layout, is_header=lambda names: FILE in map(str.casefold, names)),
        )
    magic = read_bytes(path, 4)
    if magic == b"PAR1":
        return read_parquet(path)
    if magic == b"PK\x03\x04":
        return read_workbook(path, is_header, layout.sheet)
    if magic == b"\xd0\xcf\x11\xe0":
        raise InputError(f"{path}: an old or password-protected Excel file; save it as xlsx or CSV")
    file = TextFile.open(path, magic.startswith(b"\x1f\x8b"), layout.encoding)
    table = _read_text(file, is_header)
    if layout.encoding is None and not file.encoding.startswith("utf"):
        table.notes.append(f"not Unicode, so read as {file.encoding}; --encoding names another")
    return table


def _read_text(file: TextFile, is_header: IsHeader) -> Table:
    path = file.path
    start = file.read(_PEEK_CHARACTERS).lstrip()
    if not start:
        raise InputError(f"{path}: the file is empty")
    suffixes = {suffix.lower() for suffix in path.suffixes}
    if suffixes & {".jsonl", ".ndjson"}:
        return table_of_mappings(str(path), partial(_json_lines, file))
    if ".csv" not in suffixes and is_conll(start):
        return read_conll(file)
    if ".json" in suffixes or (start[0] in "{[" and not suffixes & {".csv", ".tsv"}):
        return _read_json(file, start)
    return read_delimited(file, is_header)


def _read_json(file: TextFile, start: str) -> Table:
    source = str(file.path)
    first, _, rest = start.partition("\n")
    if rest.strip() and _is_json(first):
        return table_of_mappings(source, partial(_json_lines, file))
    try:
        content = parse_json(file.read(), source)
    except InputError as error:
        if first != start or "Extra data" not in str(error):
            raise
        return table_of_mappings(source, partial(_json_lines, file))  # its first line is longer than our peek
    rows = content
    if isinstance(content, dict):
        rows = (
            content["data"]
            if "data" in content and "annotations" not in content
            else rows_of_columns(content) or [content]
        )
    if not isinstance(rows, list):
        raise InputError(f"{source}: data: expected a list of articles or of examples")
    if any(isinstance(row, dict) and "paragraphs" in row for row in rows):
        found = [isinstance(row, dict) and row.get("paragraphs") for row in rows]
        articles = enumerate(validated(found, list[list[Any]], f"{source}: data"))
        paragraphs = [(f"data[{at}].paragraphs[{n}]", row) for at, one in articles for n, row in enumerate(one)]
        return table_of_mappings(source, lambda: paragraphs)
    return table_of_mappings(source, lambda: ((f"row {number}", row) for number, row in enumerate(rows, 1)), None)


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _json_lines(file: TextFile) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(file.lines(), 1):
        if line.strip():
            yield f"line {number}", parse_json(line.rstrip(), str(file.path), number)
