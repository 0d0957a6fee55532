"""The course's submission file."""

import csv
from collections.abc import Mapping
from pathlib import Path


def as_text_cell(cell: str) -> str:
    """Keep a spreadsheet from running the cell as a formula. EM and F1 ignore the apostrophe."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def write_submission(path: Path, predictions: Mapping[str, str]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["Id", "Predicted"])
        writer.writerows(map(as_text_cell, row) for row in sorted(predictions.items()))
