"""Texts as encoder rows. Windows overlap, and each word gets its vector from the one where it is far from an edge."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from transformers import PreTrainedTokenizerBase

from robustqa.encoder.batching import Ints, Row
from robustqa.encoder.pooling import EveryToken
from robustqa.encoder.pretrained import encode_as_text, private_tokenizer
from robustqa.tasks.fields.examples import FieldExample
from robustqa.tasks.fields.tags import ALONE, FIRST, LAST, MIDDLE, OUTSIDE, UNKNOWN, tag
from robustqa.tasks.fields.words import TRAITS, find_words, kinds_of, word_traits

_MARGIN_SHARE = 0.1  # of a window, on each side, that is only context


@dataclass(frozen=True, eq=False)
class WordRow(Row):
    """For each word that the window answers for: its range of tokens and of characters [words, 2], traits and tag."""

    pieces: Ints
    words: Ints
    traits: NDArray[np.float32]
    tags: Ints
    example: FieldExample


class RowMaker:
    def __init__(self, tokenizer: PreTrainedTokenizerBase, max_length: int) -> None:
        self._tokenizer = private_tokenizer(tokenizer)
        framed = self._tokenizer.encode("a")
        inside = np.flatnonzero(np.array(framed.special_tokens_mask) == 0)
        self._before, self._after = framed.ids[: inside[0]], framed.ids[inside[-1] + 1 :]
        self._room = max_length - len(self._before) - len(self._after)

    def rows(self, examples: Sequence[FieldExample], fields: Sequence[Sequence[str]]) -> Iterator[list[WordRow]]:
        """Each example's windows, tagged by the places of the names in its `fields`."""
        encodings = encode_as_text(self._tokenizer, [each.text for each in examples], add_special_tokens=False)
        return (list(self._windows(*own)) for own in zip(examples, encodings, fields, strict=True))

    def _windows(self, example: FieldExample, encoding: Any, fields: Sequence[str]) -> Iterator[WordRow]:
        ids, offsets = encoding.ids, np.array(encoding.offsets).reshape(-1, 2)
        words = find_words(kinds := kinds_of(example.text))
        traits, tags = word_traits(kinds, words), tags_of(example, words, fields)
        pieces = np.stack(
            [offsets[:, 1].searchsorted(words[:, 0], "right"), offsets[:, 0].searchsorted(words[:, 1])], 1
        )
        margin = int(_MARGIN_SHARE * self._room)
        count = 1 if len(ids) <= self._room else -(-(len(ids) - 2 * margin) // (self._room - 2 * margin))
        # Windows are of one size, so that the last is no stub.
        step = -(-(len(ids) - 2 * margin) // count)
        cuts = [0, *pieces[:, 0].searchsorted(margin + step * np.arange(1, count)), len(words)]
        for number, own in enumerate(slice(*ends) for ends in pairwise(cuts)):
            if own.start < own.stop or not number:
                tokens = ids[number * step : (number + 1) * step + 2 * margin]
                inputs = np.array([*self._before, *tokens, *self._after], dtype=np.int32)
                inside = (pieces[own] - number * step).clip(0, len(tokens)) + len(self._before)
                yield WordRow(inputs, np.zeros_like(inputs), inside, words[own], traits[own], tags[own], example)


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

    def split_logits(self, logits: Tensor, rows: Sequence[Any]) -> Sequence[Tensor]:
        return logits.split([len(row.words) for row in rows])
