"""The two MLPs of LEOPARD: the projection h and the generator g, and how g's output is pooled."""

from collections.abc import Iterable
from itertools import pairwise

import torch
from torch import Tensor, nn

HIDDEN_WIDTH = 384
PROJECTION_WIDTH = 256


class Mlp(nn.Module):
    def __init__(self, in_width: int, out_width: int, depth: int, init: str) -> None:
        super().__init__()
        widths = [in_width, *[HIDDEN_WIDTH] * (depth - 1), out_width]
        layers = [nn.Linear(*pair) for pair in pairwise(widths)]
        if init == "xavier":
            for layer in layers:
                nn.init.xavier_normal_(layer.weight)
                nn.init.constant_(layer.bias, 0.01)
        self.layers = nn.ModuleList(layers)

    def forward(self, vectors: Tensor) -> Tensor:
        """[vectors, in_width] to [vectors, out_width], with tanh between the layers."""
        for index, layer in enumerate(self.layers):
            vectors = layer(vectors.tanh() if index else vectors)
        return vectors


class Attention(nn.Module):
    """How much each support vector counts within its class. The query starts at zero, where that is the mean."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(width, PROJECTION_WIDTH)
        self.query = nn.Parameter(torch.zeros(PROJECTION_WIDTH))

    def forward(self, vectors: Tensor) -> Tensor:
        """[vectors, width] to scores [vectors]."""
        return self.key(vectors).tanh() @ self.query


def pool_by_class(parts: Iterable[tuple[Tensor, Tensor, Tensor]]) -> Tensor:
    """[classes, width]: each class's mean under a softmax of its scores, and zero for a class with no members.

    A part is the generator's output [vectors, width], the members [classes, vectors] and the scores [vectors].
    """
    means, log_totals = [], []
    for generated, members, scores in parts:
        # Not minus infinity, which would give NaN for a class that this part lacks.
        masked = torch.where(members, scores, torch.finfo(scores.dtype).min)
        means.append((masked.softmax(1) * members) @ generated)
        log_totals.append(masked.logsumexp(1, keepdim=True))
    return (torch.stack(log_totals).softmax(0) * torch.stack(means)).sum(0)


@torch.no_grad()
def start_as_prototypes(projection: Mlp, generator: Mlp) -> None:
    """Make h roughly keep distances, and g a copy of it, so that a class's row starts as its mean under h."""
    first, *middle, last = projection.layers.children()
    for layer in middle:
        nn.init.eye_(layer.get_parameter("weight"))
        layer.get_parameter("bias").zero_()
    for own, copy in zip((first, last), generator.layers.children(), strict=True):
        weight = nn.init.orthogonal_(own.get_parameter("weight"))
        for bias in (own.get_parameter("bias"), copy.get_parameter("bias")):
            bias.zero_()
        target = copy.get_parameter("weight").zero_()
        copies = len(target) // len(weight)
        target[: copies * len(weight)] = weight.repeat(copies, 1)
