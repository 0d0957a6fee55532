"""Texts as encoder rows. Windows overlap, and each word gets its vector from the one where it is far from an edge."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ..rows import Floats, Ints, Row, encode_as_text, private_tokenizer
from .words import words_with_traits

_MARGIN_SHARE = 0.1  # of a window, on each side, that is only context


@dataclass(frozen=True, eq=False)
class WordWindow(Row):
    """For each word that the window answers for: its range of tokens and of characters [words, 2], and its traits."""

    pieces: Ints
    words: Ints
    traits: Floats


class Windower:
    def __init__(self, tokenizer: Any, max_length: int) -> None:
        self._tokenizer = private_tokenizer(tokenizer)
        framed = self._tokenizer.encode("a")
        inside = np.flatnonzero(np.array(framed.special_tokens_mask) == 0)
        self._before, self._after = framed.ids[: inside[0]], framed.ids[inside[-1] + 1 :]
        self._room = max_length - len(self._before) - len(self._after)

    def cut(self, texts: Sequence[str]) -> Iterator[list[WordWindow]]:
        """Each text's windows, at least one."""
        encodings = encode_as_text(self._tokenizer, texts, add_special_tokens=False)
        pairs = zip(encodings, words_with_traits(texts), strict=True)
        return (list(self._windows(encoding, *own)) for encoding, own in pairs)

    def _windows(self, encoding: Any, words: Ints, traits: Floats) -> Iterator[WordWindow]:
        ids, offsets = encoding.ids, np.array(encoding.offsets).reshape(-1, 2)
        pieces = np.array([offsets[:, 1].searchsorted(words[:, 0], "right"), offsets[:, 0].searchsorted(words[:, 1])]).T
        margin = int(_MARGIN_SHARE * self._room)
        count = 1 if len(ids) <= self._room else -(-(len(ids) - 2 * margin) // (self._room - 2 * margin))
        # Windows are of one size, so that the last is no stub.
        step = -(-(len(ids) - 2 * margin) // count)
        cuts = [0, *(int(pieces[:, 0].searchsorted(margin + step * at)) for at in range(1, count)), len(words)]
        for number, own in enumerate(slice(*ends) for ends in pairwise(cuts)):
            if own.start < own.stop or not number:
                tokens = ids[number * step : (number + 1) * step + 2 * margin]
                inputs = np.array([*self._before, *tokens, *self._after], dtype=np.int32)
                inside = np.minimum(np.maximum(pieces[own] - number * step, 0), len(tokens)) + len(self._before)
                yield WordWindow(inputs, 0 * inputs, inside, words[own], traits[own])
