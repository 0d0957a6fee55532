"""Ways to keep meta-training from fitting its own domains too well. Both need episodes with cuts."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from robustqa.meta.episodes import Cut
from robustqa.meta.learner import Learner
from robustqa.runtime.fields.words import TRAITS

_MASKED_SHARE, _DROPPED_SHARE, _ANCHOR_WEIGHT, _LIKENED = 0.1, 0.2, 50, 256


@contextmanager
def masked() -> Iterator[None]:
    """An episode loses some of its tokens to [MASK], and some dimensions of all its words' vectors."""
    usual = Learner.loss_of_cuts

    def loss(learner: Any, rows: Sequence[Any], cuts: Sequence[Cut]) -> Tensor:
        tokenizer, vectors, kept = learner.task.tokenizer, learner._vectors, torch.rand(learner.width) >= _DROPPED_SHARE

        def hidden(ids: Any) -> Any:
            chosen = (torch.rand(len(ids)) < _MASKED_SHARE).numpy() & ~np.isin(ids, tokenizer.all_special_ids)
            return np.where(chosen, tokenizer.mask_token_id, ids)

        with patch.object(learner, "_vectors", lambda part: vectors(part) * kept.to(learner.device)):
            return usual(learner, [replace(row, input_ids=hidden(row.input_ids)) for row in rows], cuts)

    with patch.object(Learner, "loss_of_cuts", loss):
        yield


@contextmanager
def anchored() -> Iterator[None]:
    """An episode's loss also counts how far its words' likenesses are from those under the run's first encoder."""
    usual, start = Learner.loss_of_cuts, cache(lambda learner: copy.deepcopy(learner.encoder).eval())

    def loss(learner: Any, rows: Sequence[Any], cuts: Sequence[Cut]) -> Tensor:
        frozen, vectors, ours, theirs = start(learner), learner._vectors, [], []

        def recorded(part: Sequence[Any]) -> Tensor:
            with torch.no_grad():
                theirs.append(learner.task.pooling.vectors(frozen(part), part))
            ours.append(vectors(part))
            return ours[-1]

        with patch.object(learner, "_vectors", recorded):
            query = usual(learner, rows, cuts)
        some = torch.randperm(sum(map(len, ours)))[:_LIKENED]
        now, before = (_likenesses(torch.cat(own), some) for own in (ours, theirs))
        return query + _ANCHOR_WEIGHT * functional.mse_loss(now, before)

    with patch.object(Learner, "loss_of_cuts", loss):
        yield


def _likenesses(vectors: Tensor, some: Tensor) -> Tensor:
    """[words, some]: cosines of the centred vectors [words, width]."""
    unit = functional.normalize((vectors - vectors.mean(0))[:, :-TRAITS])
    return unit @ unit[some].T
