"""Rows as padded tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from robustqa.runtime.rows import Ints as Ints
from robustqa.runtime.rows import Row as Row


def pad(sequences: Sequence[Ints], value: int, device: torch.device) -> Tensor:
    """Returns [rows, longest]."""
    tensors = [torch.tensor(sequence, dtype=torch.long) for sequence in sequences]
    return pad_sequence(tensors, batch_first=True, padding_value=value).to(device)


def token_mask(rows: Sequence[Row], device: torch.device) -> Tensor:
    """Returns [rows, longest], true at real tokens."""
    lengths = [len(row) for row in rows]
    return torch.arange(max(lengths), device=device) < torch.tensor(lengths, device=device)[:, None]
