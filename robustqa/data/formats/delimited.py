"""CSV and TSV."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Literal

from robustqa.data.files.limits import MAX_TEXT_CHARACTERS
from robustqa.data.files.text_files import TextFile
from robustqa.data.tables.table import HEADER_SEARCH_ROWS, IsHeader, Table, find_header, table_of_grid
from robustqa.errors import InputError

_GLUE_COLUMNS = {"#1 String", "gold_label", "qid1"}
_GLUE_FIRST_COLUMNS = (["index", "question", "sentence"], ["index", "sentence1", "sentence2"])


def read_delimited(file: TextFile, is_header: IsHeader) -> Table:
    """The separator is the one that gives a header."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_CHARACTERS + 1))
    separators = "\t,;|" if ".tsv" in file.path.suffixes else ",;\t|"
    firsts = {separator: _first_rows(file, separator) for separator in separators}
    headers = {separator: find_header(rows, is_header) for separator, rows in firsts.items()}
    separator = max(headers, key=lambda separator: headers[separator][:2])
    header_at = headers[separator][2]
    literal = separator == "\t" and _quotes_are_text(file, firsts[separator][header_at:][:1])
    spaced = not literal and any(
        cell.startswith(" ") and cell.lstrip()[:1] == '"' for row in firsts[separator] for cell in row
    )
    return table_of_grid(str(file.path), partial(_rows, file, separator, literal, spaced), header_at)


def _rows(file: TextFile, separator: str, literal_quotes: bool = False, spaced: bool = False) -> Iterator[list[str]]:
    quoting: Literal[0, 3] = csv.QUOTE_NONE if literal_quotes else csv.QUOTE_MINIMAL
    # Strict, because an open quote would otherwise swallow the rows after it.
    reader = csv.reader(file.lines(), delimiter=separator, quoting=quoting, skipinitialspace=spaced, strict=True)
    count = 0
    try:
        for row in reader:
            count += 1
            yield row
    except csv.Error as error:
        cause = "a quote is never closed" if "end of data" in str(error) else f"misplaced quotes ({error})"
        if "field limit" in str(error):
            cause = f"a cell is over the limit of {MAX_TEXT_CHARACTERS:,} characters, or a quote is never closed"
        raise InputError(f"{file.path}: row {count + 1}: {cause}") from None


def _first_rows(file: TextFile, separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(islice(csv.reader(file.lines(), delimiter=separator), HEADER_SEARCH_ROWS))
    return rows


def _quotes_are_text(file: TextFile, header: list[list[str]]) -> bool:
    """Spreadsheets quote the cells of a TSV; GLUE, and most scripts, never do."""
    if not header or _GLUE_COLUMNS.intersection(header[0]) or header[0][:3] in _GLUE_FIRST_COLUMNS:
        return True
    try:
        quoted_rows = sum(map(bool, _rows(file, "\t")))
    except InputError:
        return True
    whole_lines = sum(len(row) == len(header[0]) for row in _rows(file, "\t", literal_quotes=True))
    return whole_lines > quoted_rows
