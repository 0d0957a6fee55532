"""Logits for every example of a dataset, a bounded number of rows at a time."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from robustqa.meta.features import Features
from robustqa.meta.learner import Learner

_ROWS_SORTED_TOGETHER = 128


def logits_by_example(
    learner: Learner, features: Features[Any], dataset: str | None = None
) -> Iterator[tuple[list[Any], list[Tensor]]]:
    """Each example's rows and their logits, in the examples' order, with the named dataset's head."""
    learner.eval()
    starts = np.flatnonzero(np.diff(features.owners, prepend=-1))
    for chunk in np.split(starts, np.flatnonzero(np.diff(starts // _ROWS_SORTED_TOGETHER)) + 1):
        if not len(chunk):
            return
        end = int(np.searchsorted(features.owners, features.owners[chunk[-1]], side="right"))
        rows = features.rows(range(chunk[0], end))
        logits = _logits(learner, rows, learner.head_for(dataset))
        for first, after in pairwise([*(chunk - chunk[0]), len(rows)]):
            yield rows[first:after], logits[first:after]


@torch.no_grad()
def _logits(learner: Learner, rows: list[Any], head: Tensor | None) -> list[Tensor]:
    logits: dict[int, Tensor] = {}
    for indices in learner.encoder.passes([len(row) for row in rows]):
        batch = [rows[index] for index in indices]
        logits.update(zip(indices, learner.task.split_logits(learner(batch, head).logits.cpu(), batch), strict=True))
    return [logits[index] for index in range(len(rows))]
