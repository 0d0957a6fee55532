"""Ridge regression in closed form as a generator (R2D2: Bertinetto et al. 2019). Every step is differentiable."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from robustqa.heads.forms import Rows, without_absent
from robustqa.heads.head import Head, Output, Runner, Support
from robustqa.heads.settings import HeadSettings


class Ridge:
    """Minimises `|Y - X W - b|² + penalty |W - W₀|²`, from X [vectors, width] and Y [vectors, outputs].

    `prior` [width, outputs] is W₀, and zero by default. One solve serves the weights and every left-out prediction.
    """

    def __init__(self, vectors: Tensor, targets: Tensor, penalty: Tensor | float, prior: Tensor | None = None) -> None:
        count, width = vectors.shape
        centred = vectors - vectors.mean(0)
        ridge = penalty * torch.eye(min(count, width), dtype=vectors.dtype, device=vectors.device)
        if count < width:  # the dual form, `Xᵀ(XXᵀ + λI)⁻¹`, is then the smaller system
            solver = torch.linalg.solve(centred @ centred.T + ridge, centred).T
        else:
            solver = torch.linalg.solve(centred.T @ centred + ridge, centred.T)
        prior = vectors.new_zeros(width, targets.shape[1]) if prior is None else prior
        self.weights = prior + solver @ (targets - targets.mean(0) - centred @ prior)
        self.bias = targets.mean(0) - vectors.mean(0) @ self.weights
        self._centred, self._solver, self._targets = centred, solver, targets
        self._residuals = targets - vectors @ self.weights - self.bias

    def leave_one_out(self, groups: Tensor | None = None) -> Tensor:
        """[vectors, outputs]: each vector's prediction by a fit without its group [vectors], such as its text."""
        count, device = len(self._targets), self._targets.device
        groups = torch.arange(count, device=device) if groups is None else groups
        _, sizes = groups.unique(return_counts=True)
        if len(sizes) < 2:
            raise ValueError("leaving one group out needs two or more")
        predictions = self._targets.clone()
        for own in groups.argsort().split(sizes.tolist()):
            influence = self._centred[own] @ self._solver[:, own] + 1 / count  # this group's block of the hat matrix
            predictions[own] -= torch.linalg.solve(torch.eye(len(own)).to(influence) - influence, self._residuals[own])
        return predictions


class RidgeHead(Head):
    """Learns only a penalty and a temperature. A trained plain layer is the prior."""

    name = "ridge"

    def __init__(self, linear: nn.Linear | None, width: int, form: Rows, settings: HeadSettings) -> None:
        super().__init__(linear)
        self.log_penalty = nn.Parameter(torch.tensor(0.3).log())
        self.log_scale = nn.Parameter(torch.tensor(4.0).log())

    def write(self, support: Iterable[Support], run: Runner = nn.Module.__call__) -> Tensor:
        """[outputs, width + 1]. The vectors are standardised by the support set, to a mean squared length of one."""
        vectors, targets = (torch.cat(parts) for parts in zip(*support, strict=True))
        vectors, targets = vectors[targets.any(1)], targets[targets.any(1)]
        variances = vectors.var(0, correction=0)
        # With a few vectors, a dimension can be constant by chance.
        spread = (len(variances) * (variances + 0.1 * variances.mean() + 1e-12)).sqrt()[:, None]
        scale = self.log_scale.exp()
        prior = None if self.linear is None else self.linear.weight.T * spread / scale
        fit = Ridge(vectors / spread.T, targets, self.log_penalty.exp(), prior)
        return without_absent(scale * torch.cat([fit.weights / spread, fit.bias[None]]).T, (targets > 0).any(0))

    def read_out(self, vectors: Tensor, written: Tensor, run: Runner) -> Output:
        return Output(Rows().logits(vectors, written), vectors)

    def adapted(self) -> dict[str, str]:
        """The prior acts only through what is written."""
        return {}
