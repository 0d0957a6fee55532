"""A loaded model's weights are mapped from its file, and the first write to a page of them copies it."""

import mmap
from collections.abc import Iterable

import torch
from torch import Tensor


def prepare_to_write(weights: Iterable[Tensor]) -> None:
    """Make those copies on one thread. In a virtual machine, torch's two threads can take 25 times as long.

    No value changes. Cloning is as quick, but would keep the file's pages in memory too.
    """
    for weight in weights:
        if weight.is_cpu:
            raw = weight.detach().reshape(-1).view(torch.uint8).numpy()
            raw[:: mmap.PAGESIZE] |= 0
            raw[-1:] |= 0
