"""A dataset as encoder rows, with the little that sampling needs to know of each row."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from robustqa.encoder.batching import Ints, Row

R = TypeVar("R", bound=Row)
NO_CLASS = -1
# An episode is drawn from about this many rows of a larger task, with at least so many of each class.
SAMPLED_ROWS, _OF_EACH_CLASS = 4096, 64


@dataclass(frozen=True, eq=False)
class Features(Generic[R]):
    """Every array is [rows]. An example's rows are adjacent.

    `owners` is each row's example, `groups` that example's group, and `classes` the class that the row can show
    to the generator, or NO_CLASS. `negatives` lists the examples that rightly have no class in any row.
    """

    fetch: Callable[[int], R]
    owners: Ints
    groups: Ints
    classes: Ints
    negatives: Sequence[int] = field(default=(), kw_only=True)

    def __len__(self) -> int:
        return len(self.owners)

    def rows(self, indices: Iterable[int]) -> list[R]:
        return [self.fetch(int(index)) for index in indices]

    def by_example(self) -> list[list[R]]:
        """Each example's rows."""
        return [self.rows(own) for own in np.split(np.arange(len(self)), np.flatnonzero(np.diff(self.owners)) + 1)]

    @cached_property
    def members(self) -> dict[int, Ints]:
        """The rows of each class, NO_CLASS included."""
        order = np.argsort(self.classes, kind="stable")
        classes, firsts = np.unique(self.classes[order], return_index=True)
        return dict(zip(classes.tolist(), np.split(order, firsts[1:]), strict=True))

    def sample(self, rng: np.random.Generator, classes: Iterable[int] | None = None) -> "Features[R]":
        """All rows of those classes, or a random part where there are many. The time does not grow with the data."""
        parts = [self.members[label] for label in classes or self.members]
        if (total := sum(map(len, parts))) > SAMPLED_ROWS:
            sizes = [max(_OF_EACH_CLASS, SAMPLED_ROWS * len(part) // total) for part in parts]
            parts = [
                rng.choice(part, size) if size < len(part) else part for part, size in zip(parts, sizes, strict=True)
            ]
        return self.select(np.unique(np.concatenate(parts)))

    def select(self, indices: Ints) -> "Features[R]":
        owners, groups, classes = (array[indices] for array in (self.owners, self.groups, self.classes))
        return Features(lambda index: self.fetch(int(indices[index])), owners, groups, classes)


Tasks = Mapping[str | None, Features[Any]]


def pool(parts: Sequence[Features[R]]) -> Features[R]:
    """Several datasets as one, for sampling. `owners` still counts within each part."""
    starts = np.cumsum([0, *map(len, parts)])

    def fetch(index: int) -> R:
        part = int(np.searchsorted(starts, index, side="right")) - 1
        return parts[part].fetch(index - int(starts[part]))

    arrays = zip(*((part.owners, part.groups, part.classes) for part in parts), strict=True)
    return Features(fetch, *map(np.concatenate, arrays))


def divide(name: str, features: Features[R], kinds: Sequence[str]) -> dict[str, Features[R]]:
    """A dataset as one task for each of its examples' kinds. A kind too small for an episode joins the largest."""
    of_row = np.array(kinds, dtype=object)[features.owners]
    shown = features.classes != NO_CLASS
    sizes = {kind: len(np.unique(features.groups[shown & (of_row == kind)])) for kind in sorted(set(of_row))}
    large = [kind for kind, size in sizes.items() if size >= 2]
    of_row[~np.isin(of_row, large)] = max(sizes, key=sizes.__getitem__)
    return {
        f"{name}/{kind}" if kind else name: features.select(np.flatnonzero(of_row == kind))
        for kind in sorted(set(of_row))
    }
