"""Faster CPU forms of dropout, attention and linear layers, built from PyTorch's public operators."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# oneDNN compiles and keeps a kernel for each shape, at a cost in time and memory, so lengths are rounded up to this.
SHAPE_STEP = 16


def with_filler(vectors: Tensor) -> Tensor:
    """[count, width] with rows of zeros after it, up to a round count."""
    return functional.pad(vectors, (0, 0, 0, -len(vectors) % (4 * SHAPE_STEP)))


def keep_mask(like: Tensor, drop_probability: float) -> Tensor:
    """Ones and zeros in the shape and type of `like`, reproducible from torch's seed. Do not write to it.

    PyTorch's CPU dropout draws a number for each element, on one thread. This draws one: where the mask starts in a
    long stock of independent coin flips.
    """
    stock = _coin_flips(drop_probability, like.dtype, 2 ** max(23, like.numel().bit_length() + 1))
    start = int(torch.randint(len(stock) - like.numel(), ()))
    return stock[start : start + like.numel()].view(like.shape)


@lru_cache(maxsize=8)
def _coin_flips(drop_probability: float, dtype: torch.dtype, count: int) -> Tensor:
    return (torch.rand(count, generator=torch.Generator().manual_seed(0)) >= drop_probability).to(dtype)


class CheapDropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        if not self.training or not self.p:
            return input
        return (input * keep_mask(input, self.p)).div_(1 - self.p)


class OneDnnLinear(nn.Linear):
    """In fp32, a 1x1 convolution: that goes to oneDNN, which on AMD's AVX-512 is twice as fast as MKL."""

    def forward(self, input: Tensor) -> Tensor:
        """[..., in_features] to [..., out_features]."""
        if input.dtype != torch.float32 or torch.is_autocast_enabled("cpu"):
            return super().forward(input)
        image = input.reshape(1, -1, 1, self.in_features).permute(0, 3, 1, 2)  # channels last, so nothing is copied
        output = functional.conv2d(image, self.weight[:, :, None, None], self.bias)
        return output.permute(0, 2, 3, 1).reshape(*input.shape[:-1], self.out_features)


def use_cpu_kernels(model: nn.Module) -> None:
    """Both classes only override `forward`, so parameters, names and saved files stay as they are."""
    # MKL has the faster backward pass on Intel's own processors, and by a factor of two on those without AVX-512.
    cpu = torch.cpu.get_capabilities()
    slow_mkl = torch.backends.mkl.is_available() and cpu.get("avx512_f") and "Intel" not in cpu.get("cpu_name", "")
    for module in model.modules():
        if type(module) is nn.Dropout:
            module.__class__ = CheapDropout
        elif type(module) is nn.Linear and slow_mkl:
            module.__class__ = OneDnnLinear


def packed_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    lengths: list[int],
    scaling: float,
    dropout: float = 0.0,
    **_: Any,
) -> tuple[Tensor, None]:
    """Attention within each of the rows that lie end to end, for transformers' `AttentionInterface`.

    Takes [1, heads, tokens, head_width] and returns [1, tokens, heads, head_width]. At these lengths two plain
    products beat the fused CPU kernel, and they allow cheap dropout.
    """
    groups = list(_alike(lengths))
    tokens = list(map(sum, groups))
    by_group = (tensor.squeeze(0).transpose(0, 1).split(tokens) for tensor in (query * scaling, key, value))
    outputs = [
        _attend_alone(parts, dropout) if len(own) == 1 else _attend_together(own, parts, dropout)
        for own, *parts in zip(groups, *by_group, strict=True)
    ]
    output = torch.cat(outputs)[None]
    return (output / (1 - dropout) if dropout else output), None


def _alike(lengths: list[int]) -> Iterator[list[int]]:
    """Short rows of one padded length go together: one by one, they would cost more in calls than in sums."""
    for steps, group in groupby(lengths, lambda length: -(-length // SHAPE_STEP)):
        own = list(group)
        yield from [own] if steps <= 3 else ([length] for length in own)


def _attend_alone(parts: list[Tensor], dropout: float) -> Tensor:
    """The query, key and value are each [tokens, heads, head_width], as is the result."""
    length = len(parts[0])
    query, key, value = (functional.pad(part.transpose(0, 1), (0, 0, 0, -length % SHAPE_STEP)) for part in parts)
    scores = torch.bmm(query, key.mT)
    scores.detach()[..., length:] = -torch.inf  # autograd need not know: no gradient reaches a weight of zero
    weights = scores.softmax(-1)
    if dropout:
        weights = weights * keep_mask(weights, dropout)
    return torch.bmm(weights, value)[:, :length].transpose(0, 1)


def _attend_together(lengths: list[int], parts: list[Tensor], dropout: float) -> Tensor:
    real = torch.arange(lengths[0] + -lengths[0] % SHAPE_STEP) < torch.tensor(lengths)[:, None]
    places = real.flatten().nonzero().squeeze(1)
    padded = (part.new_zeros(real.numel(), *part.shape[1:]).index_copy(0, places, part) for part in parts)
    query, key, value = (part.unflatten(0, real.shape).transpose(1, 2) for part in padded)
    weights = (query @ key.mT).masked_fill(~real[:, None, None], -torch.inf).softmax(-1)
    if dropout:  # each row gets the mask that it would get alone
        weights = weights * torch.stack([keep_mask(own, dropout) for own in weights.detach()])
    return (weights @ value).transpose(1, 2).flatten(0, 1).index_select(0, places)


def clear_gradients(weights: Iterable[Tensor]) -> list[Tensor]:
    """Give each weight a dense gradient of zeros, in the same memory as before, and return those.

    The word embeddings' sparse gradients add into it in place, so optimisers and clipping see only dense ones.
    """
    gradients = []
    for weight in weights:
        weight.grad = torch.zeros_like(weight) if weight.grad is None or weight.grad.is_sparse else weight.grad.zero_()
        gradients.append(weight.grad)
    return gradients
