"""Texts and pairs as encoder rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerBase

from robustqa.data.records import TextExample
from robustqa.encoder.batching import Row

_EXAMPLES_AT_ONCE = 1000


@dataclass(frozen=True, eq=False)
class TextRow(Row):
    """`label` indexes the task's labels, or is NO_CLASS. `type_ids` is 1 from a pair's second text on."""

    label: int


class RowMaker:
    def __init__(self, tokenizer: PreTrainedTokenizerBase, max_length: int) -> None:
        # A private copy: a saved tokenizer may carry its own truncation, and "[SEP]" in a text is just text.
        self._tokenizer = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(max_length)
        self._tokenizer.encode_special_tokens = True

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
