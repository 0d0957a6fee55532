"""Token sequences, and how they are grouped for one pass through the encoder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

ABSENT = -1e4  # the logit of an output that a head does not have
Ints = NDArray[np.integer]
Floats = NDArray[np.floating]
# One example's rows, and the logits of each: arrays, or tensors on the CPU.
RowsAndLogits = tuple[Sequence[Any], Sequence[Any]]


@dataclass(frozen=True, eq=False)
class Row:
    """One input of the encoder: token ids [length] and segment ids [length]. Tasks add their labels to it."""

    input_ids: Ints
    type_ids: Ints

    def __len__(self) -> int:
        return len(self.input_ids)


def micro_batches(lengths: Sequence[int], fits: Callable[[list[int]], bool]) -> list[list[int]]:
    """Indices into `lengths`, longest first, cut wherever one more row would not fit."""
    batches: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if batches and fits([lengths[member] for member in (*batches[-1], index)]):
            batches[-1].append(index)
        else:
            batches.append([index])
    return batches


def private_tokenizer(tokenizer: Any) -> Tokenizer:
    """A copy of a `tokenizers` or a transformers tokenizer: a saved tokenizer may carry truncation and padding."""
    private = Tokenizer.from_str(getattr(tokenizer, "backend_tokenizer", tokenizer).to_str())
    private.no_truncation()
    private.no_padding()
    private.encode_special_tokens = True
    return private


def encode_as_text(tokenizer: Tokenizer, texts: Sequence[Any], **options: Any) -> list[Any]:
    """A "[SEP]" in a text is just text. That is checked each time, since a copied or unpickled tokenizer forgets it."""
    if not tokenizer.encode_special_tokens:  # setting it fails while another thread encodes
        tokenizer.encode_special_tokens = True
    return tokenizer.encode_batch(texts, **options)
