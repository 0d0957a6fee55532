"""Predictions as files: the course's submission, JSON Lines and CSV."""

import csv
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TextIO

from robustqa.data.files.writing import staged


def as_text_cell(cell: str) -> str:
    """Keep a spreadsheet from running the cell as a formula. EM and F1 ignore the apostrophe."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def write_submission(path: Path, predictions: Mapping[str, str]) -> None:
    with staged(path) as new, new.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["Id", "Predicted"])
        writer.writerows(map(as_text_cell, row) for row in sorted(predictions.items()))


def write_predictions(path: Path, lines: Iterable[dict[str, Any]]) -> None:
    as_csv = path.suffix.lower() == ".csv"
    # Excel reads a CSV as UTF-8 only if it has a BOM.
    with staged(path) as new, new.open("w", encoding="utf-8-sig" if as_csv else "utf-8", newline="") as file:
        (_write_csv if as_csv else write_json_lines)(file, lines)


def write_json_lines(file: TextIO, lines: Iterable[dict[str, Any]]) -> None:
    ascii_only = not (file.encoding or "").lower().startswith("utf")
    # Some readers would end a line at these.
    separators = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
    for line in lines:
        file.write(json.dumps(line, ensure_ascii=ascii_only).translate(separators) + "\n")


def _write_csv(file: TextIO, lines: Iterable[dict[str, Any]]) -> None:
    """With --top-k, a row for each candidate."""
    writer = csv.writer(file)
    for number, line in enumerate(lines):
        rows = [{"id": line["id"], **candidate} for candidate in line.get("candidates", [line])]
        if not number:
            writer.writerow(rows[0])
        writer.writerows(
            [as_text_cell(cell) if isinstance(cell, str) else cell for cell in row.values()] for row in rows
        )
