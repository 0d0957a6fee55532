"""Gradient buffers that last from step to step."""

from collections.abc import Iterable

import torch
from torch import Tensor


def clear_gradients(weights: Iterable[Tensor]) -> None:
    """Give each weight a dense gradient of zeros, in the same memory as before.

    The word embeddings' sparse gradients add into it in place, so optimisers and clipping see only dense ones.
    """
    for weight in weights:
        if weight.grad is None or weight.grad.is_sparse:
            weight.grad = torch.zeros_like(weight)
        else:
            weight.grad.zero_()
