"""Each question's F1, a line for each run, in a file that only grows."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from robustqa.data.files.json_files import ResultFile


class Run(NamedTuple):
    system: str
    """Its settings as JSON, so that a changed system is run anew."""
    domain: str
    half: str
    shots: int
    seed: int


class ScoreFile(ResultFile[dict[str, Any]]):
    def __init__(self, path: Path) -> None:
        super().__init__(path, dict[str, Any], "system")
        self.f1: dict[Run, list[float]] = {_run(line): line["f1"] for line in self.entries}

    def record(self, run: Run, f1: list[float], hardware: str) -> None:
        self.f1[run] = [round(value) for value in f1]
        self.add(run._asdict() | {"system": json.loads(run.system), "hardware": hardware, "f1": self.f1[run]})


def _run(line: dict[str, Any]) -> Run:
    return Run(json.dumps(line["system"], sort_keys=True), *(line[name] for name in Run._fields[1:]))
