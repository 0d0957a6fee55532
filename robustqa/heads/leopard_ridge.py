"""LEOPARD's generator writes a first guess at the weights, and ridge regression corrects it from the same examples."""

import torch
from torch import Tensor, nn

from robustqa.heads.forms import Rows
from robustqa.heads.layers import HIDDEN_WIDTH, Mlp
from robustqa.heads.ridge import RidgeHead
from robustqa.heads.settings import HeadSettings


class LeopardRidgeHead(RidgeHead):
    """A class's prior is the mean of g over its vectors. g starts at zero, where this is the plain ridge head."""

    name = "leopard-ridge"

    def __init__(self, linear: nn.Linear | None, width: int, form: Rows, settings: HeadSettings) -> None:
        super().__init__(linear, width, form, settings)
        self.generator = Mlp(width, width, 2, "default")
        first, last = self.generator.layers.children()
        nn.init.normal_(first.get_parameter("weight"))  # the vectors have unit length
        for weights in last.parameters():
            nn.init.zeros_(weights)

    def prior(self, vectors: Tensor, targets: Tensor, given: Tensor | None) -> Tensor:
        members = self.form.exemplars(targets)
        shown = members.any(0)
        shares = (members[:, shown] / members.sum(1, keepdim=True).clamp(min=1)).to(vectors)
        # Scaled down, so that the rate of the penalty and the temperature suits g too.
        rows = shares @ self.generator(vectors[shown] - vectors.mean(0)) / HIDDEN_WIDTH
        generated = rows.T @ self.form.ridge_targets(torch.eye(len(rows)).to(vectors))[0]
        return generated if given is None else generated + given
