"""Token sequences, and how they are grouped for one pass through the encoder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

Ints = NDArray[np.integer]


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


def pad(sequences: Sequence[Ints], value: int, device: torch.device) -> Tensor:
    """Returns [rows, longest]."""
    tensors = [torch.tensor(sequence, dtype=torch.long) for sequence in sequences]
    return pad_sequence(tensors, batch_first=True, padding_value=value).to(device)


def token_mask(rows: Sequence[Row], device: torch.device) -> Tensor:
    """Returns [rows, longest], true at real tokens."""
    lengths = [len(row) for row in rows]
    return torch.arange(max(lengths), device=device) < torch.tensor(lengths, device=device)[:, None]
