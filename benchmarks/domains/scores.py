"""Each question's F1, a line for each run, in a file that only grows."""

import json
from pathlib import Path
from typing import Any, NamedTuple


class Run(NamedTuple):
    system: str
    """Its settings as JSON, so that a changed system is run anew."""
    domain: str
    half: str
    shots: int
    seed: int


class ScoreFile:
    """Several processes may add to it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        lines = map(json.loads, path.read_text().splitlines()) if path.exists() else []
        self.f1: dict[Run, list[float]] = {_run(line): line["f1"] for line in lines}

    def add(self, run: Run, f1: list[float], hardware: str) -> None:
        self.f1[run] = [round(value) for value in f1]
        line = run._asdict() | {"system": json.loads(run.system), "hardware": hardware, "f1": self.f1[run]}
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("a") as file:
            file.write(json.dumps(line, separators=(",", ":")) + "\n")


def _run(line: dict[str, Any]) -> Run:
    return Run(json.dumps(line["system"], sort_keys=True), *(line[name] for name in Run._fields[1:]))
