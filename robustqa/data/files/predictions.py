"""Predictions as files, in the format that a file's name says."""

import csv
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from robustqa.data.files.workbooks import write_workbook
from robustqa.data.files.writing import staged
from robustqa.errors import InputError
from robustqa.runtime.cells import write_json_lines as write_json_lines

Lines = Iterable[dict[str, Any]]
TABLES = (".csv", ".tsv", ".xlsx")
PREDICTION_FORMATS = (*TABLES, ".json", ".jsonl", ".ndjson")
_OTHER_FORMATS = (
    ".xls .xlsm .ods .parquet .arrow .feather .pkl .db .sqlite .gz .zip .html .htm .xml .yaml .yml .pdf .docx .png"
)


def require_format(path: Path, flag: str, allowed: Sequence[str]) -> None:
    """Refuse a name that promises another format. One that promises none is fine."""
    if path.suffix.lower() in {*PREDICTION_FORMATS, *_OTHER_FORMATS.split()} - set(allowed):
        raise InputError(f"{flag} {path}: cannot write {path.suffix} here; end the name in {' or '.join(allowed)}")


def write_predictions(path: Path, lines: Lines, default: str = ".jsonl", bom: bool = True) -> None:
    """In a table, each of a line's `candidates` is a row. Excel reads a CSV as UTF-8 only if it has a `bom`."""
    kind = path.suffix.lower() if path.suffix.lower() in PREDICTION_FORMATS else default
    with staged(path) as new:
        if kind == ".xlsx":
            return write_workbook(new, {"predictions": _rows(lines)})
        with new.open("w", encoding="utf-8-sig" if bom and kind in TABLES else "utf-8", newline="") as file:
            if kind in TABLES:
                rows = ([as_text_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in _rows(lines))
                return csv.writer(file, "excel-tab" if kind == ".tsv" else "excel").writerows(rows)
            if kind != ".json":
                return write_json_lines(file, lines)
            items = (
                ("," if number else "") + f"\n{json.dumps(line, ensure_ascii=False)}"
                for number, line in enumerate(lines)
            )
            return file.writelines(chain("[", items, "\n]\n"))


def write_submission(path: Path, predictions: Mapping[str, str]) -> None:
    lines = ({"Id": key, "Predicted": text} for key, text in sorted(predictions.items()))
    write_predictions(path, lines, default=".csv", bom=False)


def as_text_cell(cell: str) -> str:
    """Keep a spreadsheet from running the cell as a formula. EM and F1 ignore the apostrophe."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _rows(lines: Lines) -> Iterator[list[Any]]:
    for number, line in enumerate(lines):
        rows = [{"id": line["id"], **each} for each in line["candidates"]] if "candidates" in line else [line]
        if not number:
            yield list(rows[0])
        for row in rows:
            yield [" | ".join(map(str, cell)) if isinstance(cell, list) else cell for cell in row.values()]
