"""The benchmark's results file: JSON Lines, a line for each method's settings and for each fit."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from robustqa.data.files.result_file import ResultFile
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


class Results(ResultFile[Method | Fit]):
    def __init__(self, path: Path) -> None:
        super().__init__(path, Method | Fit, "method")  # type: ignore[arg-type]

    @property
    def fits(self) -> list[Fit]:
        return [entry for entry in self.entries if isinstance(entry, Fit)]

    def declare(self, method: Method) -> None:
        """One name never mixes two sets of settings."""
        known = next((each for each in self.entries if isinstance(each, Method) and each.method == method.method), None)
        if known is None:
            self.add(method)
        elif changed := [name for name, value in known.settings.items() if method.settings.get(name) != value]:
            raise InputError(f"{self.path}: {method.method!r} was run with another {changed[0]}; pass a new --name")
