"""Held-out folds that never divide a group."""

import random
from collections.abc import Sequence

from robustqa.data.examples import Example
from robustqa.data.folders import E


def deal_folds(examples: Sequence[Example], count: int, seed: int) -> list[set[int]]:
    """Up to `count` sets of groups. Whichever is held out, every stratum is still trained on."""
    strata: dict[int, set[str]] = {}
    for example in examples:
        strata.setdefault(example.group, set()).add(example.stratum)
    members: dict[str, list[int]] = {}
    for group, (stratum, *others) in sorted(strata.items()):
        if not others:
            members.setdefault(stratum, []).append(group)
    rng = random.Random(seed)
    dealt = [group for _, own in sorted(members.items()) if len(own) > 1 for group in rng.sample(own, len(own))]
    return [set(dealt[first::count]) for first in range(min(count, len(dealt)))]


def split(examples: Sequence[E], fold: set[int]) -> tuple[list[E], list[E]]:
    """The training and the held-out examples."""
    return [each for each in examples if each.group not in fold], [each for each in examples if each.group in fold]
