"""The two MLPs of LEOPARD: the projection h and the generator g, and how g's output is pooled."""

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


class ClassMeans:
    """The mean of the generator's output over each class, gathered a micro-batch at a time."""

    def __init__(self) -> None:
        self._sums: list[Tensor] = []
        self._counts: list[Tensor] = []

    def add(self, generated: Tensor, members: Tensor) -> None:
        """`generated` is [vectors, width] and `members` [classes, vectors]."""
        weights = members.to(generated)
        self._sums.append(weights @ generated)
        self._counts.append(weights.sum(1, keepdim=True))

    def result(self) -> Tensor:
        """[classes, width], zero for a class with no members."""
        return sum(self._sums[1:], self._sums[0]) / sum(self._counts[1:], self._counts[0]).clamp(min=1)


class Attention(nn.Module):
    """How much each support vector counts within its class. The query starts at zero, where that is the mean."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(width, PROJECTION_WIDTH)
        self.query = nn.Parameter(torch.zeros(PROJECTION_WIDTH))

    def forward(self, vectors: Tensor) -> Tensor:
        """[vectors, width] to scores [vectors]."""
        return self.key(vectors).tanh() @ self.query


class ClassAttention:
    """As `ClassMeans`, with a softmax of scores over each whole class as the weights."""

    def __init__(self) -> None:
        self._means: list[Tensor] = []
        self._log_totals: list[Tensor] = []

    def add(self, generated: Tensor, members: Tensor, scores: Tensor) -> None:
        """`generated` is [vectors, width], `members` [classes, vectors] and `scores` [vectors]."""
        members = members.to(scores.device)
        # Not minus infinity, which would give NaN for a class that this micro-batch lacks.
        masked = torch.where(members, scores, torch.finfo(scores.dtype).min)
        self._means.append((masked.softmax(1) * members) @ generated)
        self._log_totals.append(masked.logsumexp(1, keepdim=True))

    def result(self) -> Tensor:
        """[classes, width], zero for a class with no members."""
        return (torch.stack(self._log_totals).softmax(0) * torch.stack(self._means)).sum(0)


@torch.no_grad()
def start_as_prototypes(projection: Mlp, generator: Mlp) -> None:
    """Make h roughly keep distances, and g a copy of it, so that a class's row starts as its mean under h."""
    for own, copy in zip(projection.layers.children(), generator.layers.children(), strict=True):
        weight = nn.init.orthogonal_(own.get_parameter("weight"))
        for bias in (own.get_parameter("bias"), copy.get_parameter("bias")):
            bias.zero_()
        target = copy.get_parameter("weight").zero_()
        copies = len(target) // len(weight)
        target[: copies * len(weight)] = weight.repeat(copies, 1)
