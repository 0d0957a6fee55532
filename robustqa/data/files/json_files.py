"""Reading a JSON file against a schema, and writing one whole or not at all."""

import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from robustqa.data.files.limits import read_bytes
from robustqa.data.files.writing import staged
from robustqa.errors import InputError, describe, first_line

T = TypeVar("T")


def parse_json(text: str | bytes, source: str, line: int | None = None) -> Any:
    """`line` is the text's line in a JSON Lines file."""
    place = source if line is None else f"{source}: line {line}"
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"{source}: line {line or error.lineno}, column {error.colno}"
        raise InputError(f"{place}: not valid JSON ({error.msg})") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{place}: byte {error.start}: not Unicode text; save the file as UTF-8 JSON") from None
    except RecursionError:
        raise InputError(f"{place}: the JSON is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"{place}: {first_line(error)}") from None


def validated(content: Any, schema: type[T], source: str) -> T:
    try:
        return TypeAdapter(schema).validate_python(content)
    except ValidationError as error:
        raise InputError(f"{source}: {describe(error)}".removeprefix(": ")) from None


def read_json(path: Path, schema: type[T]) -> T:
    return validated(parse_json(read_bytes(path), str(path)), schema, str(path))


def write_json(path: Path, content: Any, indent: int | None = 2) -> None:
    with staged(path) as new:
        new.write_text(json.dumps(content, indent=indent, ensure_ascii=False) + "\n", encoding="utf-8")
