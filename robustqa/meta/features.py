"""A dataset as encoder rows, with the little that sampling needs to know of each row."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np

from robustqa.encoder.batching import Ints, Row

R = TypeVar("R", bound=Row)
NO_CLASS = -1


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
