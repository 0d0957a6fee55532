"""The one store of results: JSON Lines that only grow, and survive a kill in the middle of a line."""

import json
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel

from robustqa.data.files.json_files import parse_json, validated
from robustqa.errors import InputError

T = TypeVar("T")


class ResultFile(Generic[T]):
    """Every line begins with `first_key`, which tells a line that was cut short from someone else's file."""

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
