"""Texts and pairs as encoder rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from robustqa.encoder.batching import Ints, Row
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
    is_name: bool = False  # of its label, and no example of it


class RowMaker:
    def __init__(self, tokenizer: PreTrainedTokenizerBase, max_length: int, prompt: str, whole: bool) -> None:
        """With `whole`, a long text becomes several rows. A pair is always cut."""
        self._tokenizer, self._prompt, self._whole = private_tokenizer(tokenizer), prompt, whole
        self._tokenizer.enable_truncation(max_length)  # a pair loses tokens from the end of its longer text

    def rows(self, examples: Sequence[TextExample], labels: Sequence[Sequence[int]]) -> Iterator[list[TextRow]]:
        """Each example's."""
        for encoding, (label, *others) in zip(self._encodings(examples), labels, strict=True):
            parts = [encoding, *encoding.overflowing] if self._reads_whole(encoding) else [encoding]
            yield [TextRow(np.array(own.ids, dtype=np.int32), _second(own), label, tuple(others)) for own in parts]

    def count_cut(self, examples: Iterable[TextExample]) -> int:
        return sum(bool(own.overflowing) and not self._reads_whole(own) for own in self._encodings(examples))

    def _reads_whole(self, encoding: Any) -> bool:
        return self._whole and encoding.n_sequences == 1

    def _encodings(self, examples: Iterable[TextExample]) -> Iterator[Any]:
        texts = (replace(example, first=self._prompt + example.first).texts for example in examples)
        while chunk := list(islice(texts, _EXAMPLES_AT_ONCE)):
            yield from encode_as_text(self._tokenizer, chunk)


def _second(encoding: Any) -> Ints:
    sides = encoding.sequence_ids
    return (np.arange(len(sides)) >= (sides.index(1) if 1 in sides else len(sides))).astype(np.int32)


def over_windows(rows: Sequence[Row], values: Sequence[Tensor]) -> Tensor:
    """The mean of one text's windows, by their lengths."""
    if len(rows) == 1:
        return values[0]
    shares = values[0].new_tensor([len(row) for row in rows])
    return shares / shares.sum() @ torch.stack(list(values))
