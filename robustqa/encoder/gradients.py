"""Gradient buffers that last from step to step."""

from collections.abc import Iterable

import torch
from torch import Tensor


def clear_gradients(weights: Iterable[Tensor]) -> list[Tensor]:
    """Give each weight a dense gradient of zeros, in the same memory as before, and return those.

    The word embeddings' sparse gradients add into it in place, so optimisers and clipping see only dense ones.
    """
    gradients = []
    for weight in weights:
        weight.grad = torch.zeros_like(weight) if weight.grad is None or weight.grad.is_sparse else weight.grad.zero_()
        gradients.append(weight.grad)
    return gradients
