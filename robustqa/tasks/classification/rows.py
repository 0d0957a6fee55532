"""Texts and pairs as encoder rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from transformers import PreTrainedTokenizerBase

from robustqa.encoder.batching import Row
from robustqa.encoder.pretrained import text_only_tokenizer
from robustqa.tasks.classification.examples import TextExample

_EXAMPLES_AT_ONCE = 1000


@dataclass(frozen=True, eq=False)
class TextRow(Row):
    """`label` indexes the task's labels, or is NO_CLASS. `type_ids` is 1 from a pair's second text on."""

    label: int


class RowMaker:
    def __init__(self, tokenizer: PreTrainedTokenizerBase, max_length: int) -> None:
        self._tokenizer = text_only_tokenizer(tokenizer)
        self._tokenizer.enable_truncation(max_length)

    def rows(self, examples: Sequence[TextExample], labels: Sequence[int]) -> list[TextRow]:
        """Too long a pair loses tokens from the end of its longer text."""
        rows: list[TextRow] = []
        for first in range(0, len(examples), _EXAMPLES_AT_ONCE):
            chunk = examples[first : first + _EXAMPLES_AT_ONCE]
            texts = [held.first if held.second is None else (held.first, held.second) for held in chunk]
            for encoding in self._tokenizer.encode_batch(texts):
                sides = encoding.sequence_ids
                second = np.arange(len(sides)) >= (sides.index(1) if 1 in sides else len(sides))
                rows.append(TextRow(np.array(encoding.ids, dtype=np.int32), second.astype(np.int32), labels[len(rows)]))
        return rows
