"""What a solved classifier remembers of its rows: enough to say which are like a text, and whether any is."""

from typing import NamedTuple

import torch
from pydantic import BaseModel
from torch import Tensor
from torch.nn import functional

from robustqa.tasks.classification.examples import Label

IN_SCOPE_SHARE = 0.95  # of the training rows, each without itself, that pass the threshold
_AT_ONCE, _MOST_TRIED = 256, 1000


class Memory(BaseModel):
    """Goes with the learner's `remembered` [rows + classes, width]: each row's vector, then each class's centre.

    `groups` are hashes of the texts, and `made_with` the options that the vectors depend on. No text is kept.
    """

    ids: list[str]
    labels: list[Label | list[Label]]
    groups: list[int]
    made_with: str
    mislabelled: list[int] = []
    in_scope_threshold: float = 0.0


class Neighbour(NamedTuple):
    """`row` counts the training rows from 0."""

    row: int
    id: str
    label: Label | list[Label]
    similarity: float


def in_scope_scores(memory: Memory, remembered: Tensor, vectors: Tensor) -> Tensor:
    """[texts]: the mean of the cosines with the nearest row and with the nearest class's centre."""
    count, known = len(memory.ids), functional.normalize(remembered, dim=1)
    cosines = (part @ known.T for part in functional.normalize(vectors, dim=1).split(_AT_ONCE))
    return torch.cat([((own[:, :count] if count else own).amax(1) + own[:, count:].amax(1)) / 2 for own in cosines])


def in_scope_threshold(memory: Memory, remembered: Tensor, members: Tensor) -> float:
    """From the rows' own scores, with each taken out of its neighbours and of its classes [rows, classes]."""
    count, groups = len(memory.ids), torch.tensor(memory.groups)
    rows, sums, scores = remembered[:count], remembered[count:], []
    unit = functional.normalize(rows, dim=1)
    for some in torch.arange(0, count, -(-count // _MOST_TRIED)).split(_AT_ONCE // 4):
        centres = functional.normalize(sums - members[some, :, None] * rows[some, None], dim=2)
        others = (unit[some] @ unit.T).masked_fill(groups[some, None] == groups, 0)
        scores.append((others.amax(1) + (centres @ unit[some, :, None]).amax((1, 2))) / 2)
    return float(torch.cat(scores).quantile(1 - IN_SCOPE_SHARE))


def nearest(memory: Memory, remembered: Tensor, vectors: Tensor, count: int) -> list[list[Neighbour]]:
    rows = functional.normalize(remembered[: len(memory.ids)], dim=1)
    parts = ((own @ rows.T).topk(min(count, len(rows))) for own in functional.normalize(vectors, dim=1).split(_AT_ONCE))
    return [
        [Neighbour(row, memory.ids[row], memory.labels[row], cosine) for cosine, row in zip(*own, strict=True)]
        for cosines, places in parts
        for own in zip(cosines.tolist(), places.tolist(), strict=True)
    ]
