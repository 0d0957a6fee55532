"""Drawing made domains beside the real ones. Each is read when it is drawn: there are too many to keep heads for."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from robustqa.meta.features import Features, Tasks
from robustqa.meta.task import Task
from robustqa.tasks.fields.examples import FieldExample, Mark
from robustqa.tasks.fields.task import FieldsTask

MADE = "made"


@dataclass(frozen=True, eq=False)
class MadeDomain(Features[Any]):
    name: str


class Drawing:
    """`shares` has each kind's share of the episodes. The rest are on real domains."""

    def __init__(self, folder: Path, shares: Mapping[str, float]) -> None:
        self._shares = shares
        self._lines = {kind: (folder / f"{kind}.jsonl").read_bytes().splitlines() for kind in shares}

    def draw(self, task: FieldsTask, real: Tasks, rng: np.random.Generator) -> Features[Any]:
        kind = [*self._shares, None][np.cumsum(list(self._shares.values())).searchsorted(rng.random())]
        if kind is None:
            return Task.draw_tasks(task, real, 1, rng)[0]
        rows = json.loads(self._lines[kind][at := int(rng.integers(len(self._lines[kind])))])["rows"]
        fields = sorted({field for row in rows for *_, field in row["spans"]})
        # They all go by one name and number their fields, so that the head stays as wide as it is.
        task.fields[MADE] = list(map(str, range(max(map(len, task.fields.values())))))
        names = dict(zip(fields, task.fields[MADE], strict=False))
        own = task.features([_example(row, names) for row in rows])
        return MadeDomain(own.fetch, own.owners, own.groups, own.classes, f"{kind} {at}")


def _example(row: Mapping[str, Any], names: Mapping[str, str]) -> FieldExample:
    text, spans = row["text"], (span for span in row["spans"] if span[2] in names)
    marks = tuple(Mark(names[field], text[start:end], ((start, end),)) for start, end, field in spans)
    return FieldExample("", text, marks, MADE)
