"""The two MLPs of LEOPARD: the projection h and the generator g."""

from itertools import pairwise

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
