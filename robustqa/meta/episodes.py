"""Drawing support and query batches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from robustqa.encoder.batching import Ints, Row
from robustqa.errors import InputError
from robustqa.meta.features import NO_CLASS, Features

_QUERY_SHARE = 1 / 3


class Cut(NamedTuple):
    """Another division of an episode's rows, perhaps under other labels. The keys are places in `first + query`."""

    support: Mapping[int, Row]
    query: Mapping[int, Row]


@dataclass(frozen=True)
class Episode:
    """`first` feeds the generator, each of `steps` one inner step, and `query` the outer loss.

    With `cuts`, there is no inner step, and the outer loss is the mean of theirs.
    """

    first: list[Row]
    steps: list[list[Row]]
    query: list[Row]
    cuts: Sequence[Cut] = ()


def class_balanced(classes: Ints, size: int, rng: np.random.Generator) -> Ints:
    """Indices of `size` rows, taken from the classes in turn; more where that would leave a class out."""
    members = [rng.permutation(np.flatnonzero(classes == label)) for label in np.unique(classes[classes != NO_CLASS])]
    turns = np.concatenate([np.arange(len(indices)) for indices in members])
    return np.concatenate(members)[np.argsort(turns, kind="stable")[: max(size, len(members))]]


def split_by_group(features: Features[Any], rng: np.random.Generator) -> tuple[Features[Any], Features[Any]]:
    """A support side that holds every class, and a query side, with no group in common."""
    groups = np.unique(features.groups)
    free = np.setdiff1d(groups, features.groups[class_balanced(features.classes, 0, rng)])
    if not len(free):
        raise InputError("an episode needs usable examples from two or more passages or texts in each task")
    chosen = rng.permutation(free)[: max(1, round(_QUERY_SHARE * len(groups)))]
    in_query = np.isin(features.groups, chosen)
    return features.select(np.flatnonzero(~in_query)), features.select(np.flatnonzero(in_query))


def draw_episode(
    support: Features[Any], query: Features[Any], batch_size: int, inner_steps: int, rng: np.random.Generator
) -> Episode:
    """Each step gets rows not seen before; a small task starts over when it has run out."""
    first = class_balanced(support.classes, batch_size, rng)
    unseen = rng.permutation(np.setdiff1d(np.arange(len(support)), first))
    size = min(batch_size, len(support))
    steps = np.resize(np.concatenate([unseen, first]), (inner_steps, size))
    asked = rng.choice(len(query), min(batch_size, len(query)), replace=False)
    return Episode(support.rows(first), [support.rows(step) for step in steps], query.rows(asked))


def draw_tasks(sizes: list[int], count: int, rng: np.random.Generator) -> Ints:
    """Task indices, in proportion to the square root of each task's size."""
    weights = np.sqrt(sizes)
    return rng.choice(len(sizes), count, p=weights / weights.sum())


def seed_dropout(*place: int) -> None:
    torch.manual_seed(int(np.random.default_rng(place).integers(2**62)))
