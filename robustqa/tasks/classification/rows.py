"""Texts and pairs as encoder rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from transformers import PreTrainedTokenizerBase

from robustqa.encoder.batching import Row
from robustqa.encoder.pretrained import encode_as_text, private_tokenizer
from robustqa.tasks.classification.examples import TextExample

_EXAMPLES_AT_ONCE = 1000


@dataclass(frozen=True, eq=False)
class TextRow(Row):
    """`label` indexes the task's labels, or is NO_CLASS, and `others` are a text's further labels.

    `type_ids` is 1 from a pair's second text on.
    """

    label: int
    others: tuple[int, ...] = ()


class RowMaker:
    def __init__(self, tokenizer: PreTrainedTokenizerBase, max_length: int, prompt: str) -> None:
        self._tokenizer, self._prompt = private_tokenizer(tokenizer), prompt
        self._tokenizer.enable_truncation(max_length)  # a pair loses tokens from the end of its longer text

    def rows(self, examples: Sequence[TextExample], labels: Sequence[Sequence[int]]) -> Iterator[TextRow]:
        for encoding, (label, *others) in zip(self._encodings(examples), labels, strict=True):
            sides = encoding.sequence_ids
            second = np.arange(len(sides)) >= (sides.index(1) if 1 in sides else len(sides))
            yield TextRow(np.array(encoding.ids, dtype=np.int32), second.astype(np.int32), label, tuple(others))

    def count_cut(self, examples: Iterable[TextExample]) -> int:
        return sum(bool(encoding.overflowing) for encoding in self._encodings(examples))

    def _encodings(self, examples: Iterable[TextExample]) -> Iterator[Any]:
        texts = (replace(example, first=self._prompt + example.first).texts for example in examples)
        while chunk := list(islice(texts, _EXAMPLES_AT_ONCE)):
            yield from encode_as_text(self._tokenizer, chunk)
