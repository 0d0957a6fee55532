"""A cell of the input as text, and lines of output."""

import json
import math
from collections.abc import Iterable
from typing import Any, TextIO

MAX_TEXT_CHARACTERS = 5_000_000


def is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, float) and math.isnan(cell)) or type(cell).__name__ == "NAType"


def is_blank(cell: Any) -> bool:
    return is_missing(cell) or (isinstance(cell, str) and not cell.strip())


def native(cell: Any) -> Any:
    """NumPy's scalars and arrays as Python's."""
    return cell.tolist() if hasattr(cell, "tolist") else cell


def filled_text(cell: Any, name: str) -> str:
    cell = native(cell)
    if is_blank(cell):
        raise ValueError(f"{name}: the text is empty or blank")
    if not isinstance(cell, str | int | float):
        raise ValueError(f"{name}: expected text, not a {type(cell).__name__}")
    # pandas turns a column of whole numbers with a gap into floats.
    text = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
    if len(text) > MAX_TEXT_CHARACTERS:
        raise ValueError(f"{name}: the text is over the limit of {MAX_TEXT_CHARACTERS:,} characters")
    try:
        text.encode()
    except UnicodeEncodeError:  # a lone surrogate, which would crash the tokenizer
        raise ValueError(f"{name}: not valid Unicode text") from None
    return text


def write_json_lines(file: TextIO, lines: Iterable[dict[str, Any]]) -> None:
    ascii_only = not (file.encoding or "").lower().startswith("utf")
    # Some readers would end a line at these.
    separators = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
    for line in lines:
        file.write(json.dumps(line, ensure_ascii=ascii_only).translate(separators) + "\n")
