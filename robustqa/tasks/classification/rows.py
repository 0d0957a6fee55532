"""Texts and pairs as encoder rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from tokenizers import Tokenizer

from robustqa.encoder.batching import Row
from robustqa.tasks.classification.examples import TextExample

_EXAMPLES_AT_ONCE = 1000


@dataclass(frozen=True, eq=False)
class TextRow(Row):
    """`label` indexes the task's labels, or is NO_CLASS. `type_ids` is 1 from a pair's second text on."""

    label: int


def text_rows(tokenizer: Tokenizer, examples: Sequence[TextExample], labels: Sequence[int]) -> list[TextRow]:
    """Too long a pair loses tokens from the end of its longer text."""
    rows: list[TextRow] = []
    for first in range(0, len(examples), _EXAMPLES_AT_ONCE):
        for encoding in tokenizer.encode_batch([each.texts for each in examples[first : first + _EXAMPLES_AT_ONCE]]):
            sides = encoding.sequence_ids
            second = np.arange(len(sides)) >= (sides.index(1) if 1 in sides else len(sides))
            rows.append(TextRow(np.array(encoding.ids, dtype=np.int32), second.astype(np.int32), labels[len(rows)]))
    return rows
