"""A word's vector that also holds those of the words beside it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn import functional

from robustqa.meta.learner import Learner
from robustqa.tasks.fields.rows import EveryWord
from robustqa.tasks.fields.tags import Tags
from robustqa.tasks.fields.task import FieldsTask


class _Pooling(EveryWord):
    def __init__(self, encoder_width: int) -> None:
        self._encoder_width = encoder_width

    def vectors(self, hidden: Tensor, rows: Sequence[Any]) -> Tensor:
        """The middle layer of the word before and of the word after go first. Outside the window they are zero."""
        own = super().vectors(hidden, rows)
        padded = [functional.pad(row[:, : self._encoder_width], (0, 0, 1, 1)) for row in self.split_logits(own, rows)]
        return torch.cat([torch.cat([row[:-2] for row in padded]), torch.cat([row[2:] for row in padded]), own], 1)


class _Tags(Tags):
    def __init__(self, added_emphasis: Tensor) -> None:
        self._added = added_emphasis

    def emphasis(self, width: int) -> Tensor:
        return torch.cat([self._added, super().emphasis(width - len(self._added))])


@contextmanager
def with_neighbours(learner: Learner, emphasis: float) -> Iterator[None]:
    """For a learner that has a ridge head. `emphasis` is how much they count beside the word's own vector."""
    added = torch.full((2 * learner.encoder.width,), emphasis)
    with (
        patch.object(FieldsTask, "pooling", _Pooling(learner.encoder.width)),
        patch.object(learner.head, "form", _Tags(added)),
        patch.object(learner, "width", learner.width + len(added)),
    ):
        yield
