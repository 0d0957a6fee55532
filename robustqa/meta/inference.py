"""Logits for every example of a dataset, a bounded number of rows at a time."""

import math
import time
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from typing import Any

import numpy as np
import torch
from torch import Tensor

from robustqa.data import Example
from robustqa.errors import InputError
from robustqa.meta.features import Features
from robustqa.meta.learner import Learner
from robustqa.meta.task import RowsAndLogits

_ROWS_SORTED_TOGETHER = 256
_TIMED_TOGETHER = 4


def logits_by_example(
    learner: Learner, features: Features[Any], dataset: str | None = None
) -> Iterator[tuple[list[Any], list[Tensor]]]:
    """Each example's rows and their logits, in the examples' order, with the named dataset's head."""
    learner.eval()
    starts = np.flatnonzero(np.diff(features.owners, prepend=-1))
    together = _ROWS_SORTED_TOGETHER * learner.encoder.hardware.team.size
    for chunk in filter(len, np.split(starts, np.flatnonzero(np.diff(starts // together)) + 1)):
        end = int(np.searchsorted(features.owners, features.owners[chunk[-1]], side="right"))
        rows = features.rows(range(chunk[0], end))
        logits = _logits(learner, rows, learner.written_for(dataset))
        for first, after in pairwise([*(chunk - chunk[0]), len(rows)]):
            yield rows[first:after], logits[first:after]


def outputs_within(learner: Learner, examples: Sequence[Example], seconds: float) -> list[RowsAndLogits]:
    """For as many of the first examples as the time allows, and at least a few."""
    outputs: list[RowsAndLogits] = []
    ends, at_once = time.monotonic() + seconds, _TIMED_TOGETHER if seconds < math.inf else len(examples)
    while len(outputs) < len(examples) and (not outputs or time.monotonic() < ends):
        outputs += logits_by_example(learner, learner.task.features(examples[len(outputs) :][:at_once]))
    return outputs


@torch.no_grad()
def _logits(learner: Learner, rows: list[Any], written: Tensor | None) -> list[Tensor]:
    logits: dict[int, Tensor] = {}
    team = learner.encoder.hardware.team
    own = team.share(range(len(rows)))
    for places in learner.encoder.passes([len(rows[index]) for index in own]):
        indices = [own[place] for place in places]
        batch = [rows[index] for index in indices]
        found = learner(batch, written).logits.cpu()
        logits.update(zip(indices, learner.task.pooling.split_logits(found, batch), strict=True))
    logits = team.merge(logits)
    if not torch.cat([row.flatten() for row in logits.values()]).isfinite().all():
        raise InputError("the model's output is not finite: its weights are damaged, or its --lr was too high")
    return [logits[index] for index in range(len(rows))]


class StartingOutputs:
    """What a model made of some examples before any training. Folds and the final fit all start from that model."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Example, RowsAndLogits]] = {}  # by identity: ids can repeat
        self._seconds = 0.0

    @property
    def seconds_each(self) -> float:
        return self._seconds / max(len(self._known), 1)

    def add(self, examples: Sequence[Example], outputs: Sequence[RowsAndLogits]) -> None:
        self._known |= {id(pair[0]): pair for pair in zip(examples, outputs, strict=False)}

    def within(self, learner: Learner, examples: Sequence[Example], seconds: float) -> list[RowsAndLogits]:
        """As `outputs_within`."""
        new, began = [example for example in examples if id(example) not in self._known], time.monotonic()
        self.add(new, outputs_within(learner, new, seconds))
        self._seconds += time.monotonic() - began
        return [self._known[id(example)][1] for example in takewhile(lambda each: id(each) in self._known, examples)]

    def logits(self, examples: Sequence[Example]) -> dict[int, Sequence[Tensor]]:
        """By index, of those that are known."""
        return {at: self._known[id(each)][1][1] for at, each in enumerate(examples) if id(each) in self._known}
