"""The benchmark's results file: JSON Lines, a line for each method's settings and for each fit."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from robustqa.data.json_files import parse_json, validated
from robustqa.errors import InputError


class Method(BaseModel):
    method: str
    settings: dict[str, Any]
    hardware: str


class Fit(BaseModel):
    method: str
    task: str
    shots: int
    split: int
    eval_rows: int
    accuracy: float

    @property
    def cell(self) -> tuple[str, int, int, int]:
        return self.task, self.shots, self.split, self.eval_rows


class Results:
    def __init__(self, path: Path) -> None:
        self._path = path
        whole, _, self._cut_short = (path.read_bytes() if path.exists() else b"").rpartition(b"\n")
        if self._cut_short and not self._cut_short.startswith(b'{"method"'[: len(self._cut_short)]):
            raise InputError(f"{path}: not a results file of this command")
        self.methods: dict[str, Method] = {}
        self.fits: list[Fit] = []
        for number, line in enumerate(whole.splitlines(), 1):
            content = validated(parse_json(line, str(path), number), dict[str, Any], f"{path}: line {number}")
            kind: Any = Method if "settings" in content else Fit
            self._remember(validated(content, kind, f"{path}: line {number}"))

    def declare(self, method: Method) -> None:
        """One name never mixes two sets of settings."""
        known = self.methods.get(method.method)
        if known is None:
            self.add(method)
        elif changed := [name for name, value in known.settings.items() if method.settings.get(name) != value]:
            raise InputError(f"{self._path}: {method.method!r} was run with another {changed[0]}; pass a new --name")

    def add(self, entry: Method | Fit) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab") as file:
            if self._cut_short:  # by a kill
                file.truncate(file.tell() - len(self._cut_short))
                self._cut_short = b""
            file.write(json.dumps(entry.model_dump()).encode() + b"\n")
        self._remember(entry)

    def _remember(self, entry: Method | Fit) -> None:
        if isinstance(entry, Method):
            self.methods[entry.method] = entry
        else:
            self.fits.append(entry)
