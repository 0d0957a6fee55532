"""Windows with their words' tags, and the vector of a word."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from robustqa.encoder.batching import Ints
from robustqa.encoder.pooling import EveryToken
from robustqa.runtime.fields.tags import ALONE, FIRST, LAST, MIDDLE, OUTSIDE, UNKNOWN, tag
from robustqa.runtime.fields.windows import WordWindow
from robustqa.runtime.fields.words import TRAITS
from robustqa.tasks.fields.examples import FieldExample


@dataclass(frozen=True, eq=False)
class WordRow(WordWindow):
    tags: Ints
    example: FieldExample


def tagged(example: FieldExample, windows: Sequence[WordWindow], fields: Sequence[str]) -> list[WordRow]:
    """The example's windows, tagged by the places of the names in `fields`."""
    tags = tags_of(example, np.concatenate([own.words for own in windows]), fields)
    parts = (tags[slice(*ends)] for ends in pairwise([0, *accumulate(len(own.words) for own in windows)]))
    pairs = zip(windows, parts, strict=True)
    return [
        WordRow(own.input_ids, own.type_ids, own.pieces, own.words, own.traits, part, example) for own, part in pairs
    ]


def word_range(words: Ints, place: tuple[int, int]) -> tuple[int, int]:
    """The words [words, 2] that a character range touches: the first, and the one after the last."""
    return int(words[:, 1].searchsorted(place[0], "right")), int(words[:, 0].searchsorted(place[1]))


def tags_of(example: FieldExample, words: Ints, fields: Sequence[str]) -> Ints:
    """[words]. Where values overlap, one with a single place beats one with several, and then the longer wins."""
    tags, taken = np.full(len(words), UNKNOWN if example.unknown else OUTSIDE), np.zeros(len(words), bool)
    for mark in sorted(example.marks or (), key=lambda mark: (len(mark.places) > 1, -len(mark.value))):
        for first, after in (word_range(words, place) for place in mark.places if mark.field in fields):
            if first < after and not taken[first:after].any():
                roles = [ALONE] if after - first == 1 else [FIRST, *[MIDDLE] * (after - first - 2), LAST]
                tags[first:after], taken[first:after] = tag(fields.index(mark.field), 0) + np.array(roles), True
    return tags


class EveryWord(EveryToken):
    """A word's vector is the mean of its tokens in the middle layer and in the last, and then its traits."""

    reads_middle = True

    def width(self, encoder_width: int) -> int:
        return 2 * encoder_width + TRAITS

    def vectors(self, hidden: Tensor, rows: Sequence[Any]) -> Tensor:
        shifts = np.cumsum([0, *map(len, rows[:-1])])
        firsts, afters = np.concatenate([row.pieces + shift for row, shift in zip(rows, shifts, strict=True)]).T
        counts = afters - firsts
        bags = counts.cumsum() - counts
        tokens = np.arange(counts.sum()) + np.repeat(firsts - bags, counts)
        tokens, bags, traits = (
            torch.as_tensor(each, device=hidden.device)
            for each in (tokens, bags, np.concatenate([row.traits for row in rows]))
        )
        return torch.cat([functional.embedding_bag(tokens, hidden, bags), traits.to(hidden)], 1)

    def padded_vectors(self, hidden: Tensor, mask: Tensor, types: Tensor, *words: Tensor) -> Tensor:
        """`words` are their `pieces` [rows, words, 2] and `traits` [rows, words, traits]."""
        (pieces, traits), places = words, torch.arange(hidden.shape[1])
        inside = ((places >= pieces[..., :1]) & (places < pieces[..., 1:])).to(hidden)
        return torch.cat([inside / inside.sum(2, keepdim=True).clamp(min=1) @ hidden, traits], 2)

    def split_logits(self, logits: Tensor, rows: Sequence[Any]) -> Sequence[Tensor]:
        return logits.split([len(row.words) for row in rows])
