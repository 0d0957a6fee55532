"""JSON files, read against a schema and written whole, and JSON Lines of results."""

import json
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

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


class ResultFile(Generic[T]):
    """Lines that only grow. Each begins with `first_key`, which tells one that a kill cut short from another file."""

    def __init__(self, path: Path, schema: type[T], first_key: str) -> None:
        self.path = path
        *self._lines, self._cut_short = (path.read_bytes() if path.is_file() else b"").split(b"\n")
        if not self._cut_short.startswith(f'{{"{first_key}"'.encode()[: len(self._cut_short)]):
            raise InputError(f"{path}: not a results file of this command")
        self.entries = [
            validated(parse_json(line, str(path), number), schema, f"{path}: line {number}")
            for number, line in enumerate(self._lines, 1)
        ]

    def keep_first(self, count: int) -> None:
        del self._lines[count:], self.entries[count:]
        self._cut_short = b""
        with self.path.open("ab") as file:
            file.truncate(sum(len(line) + 1 for line in self._lines))

    def add(self, entry: T) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if self._cut_short:
            self.keep_first(len(self.entries))
        line = json.dumps(entry, default=BaseModel.model_dump).encode()
        with self.path.open("ab") as file:
            file.write(line + b"\n")
        self._lines.append(line)
        self.entries.append(entry)
