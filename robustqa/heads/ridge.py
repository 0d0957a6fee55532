"""Ridge regression in closed form as a generator (R2D2: Bertinetto et al. 2019). Every step is differentiable."""

from collections.abc import Iterable
from typing import Self

import torch
from torch import Tensor, nn

from robustqa.heads.forms import Rows, without_absent
from robustqa.heads.head import NAMES, Head, Output, Runner, Support
from robustqa.heads.settings import HeadSettings

_NAMES_TRUST = 0.3  # the precision of the prior on the names' weight, whose mean is 1


class Ridge:
    """Minimises `|Y - X W - b|² + penalty |W - W₀|²`, from X [vectors, width] and Y [vectors, outputs].

    `prior` [width, outputs] is W₀, and zero by default. `importance` [vectors] multiplies each vector's squared error.
    One more solve gives every left-out prediction.
    """

    def __init__(
        self,
        vectors: Tensor,
        targets: Tensor,
        penalty: Tensor | float,
        prior: Tensor | None = None,
        importance: Tensor | None = None,
    ) -> None:
        importance = vectors.new_ones(len(vectors)) if importance is None else importance
        self._shares, self._roots = importance / importance.sum(), importance.sqrt()[:, None]
        self._mean, self._targets, self._prior = self._shares @ vectors, targets, prior
        self._centred = centred = (vectors - self._mean).mul_(self._roots)
        self._centred_targets = (targets - self._shares @ targets) * self._roots
        self._dual = len(vectors) < vectors.shape[1]  # `Xᵀ(XXᵀ + λI)⁻¹` is then the smaller system
        self._gram = centred @ centred.T if self._dual else centred.T @ centred
        self.solve(penalty)

    def solve(self, penalty: Tensor | float) -> Self:
        """Set `weights` and `bias`. Another penalty costs less than the first."""
        centred, targets, prior = self._centred, self._centred_targets, self._prior
        self._system = self._gram + penalty * torch.eye(len(self._gram), dtype=centred.dtype, device=centred.device)
        wanted = targets if prior is None else targets - centred @ prior
        solved = torch.linalg.solve(self._system, wanted if self._dual else centred.T @ wanted)
        self.weights = (centred.T @ solved if self._dual else solved) + (0 if prior is None else prior)
        self.bias = self._shares @ self._targets - self._mean @ self.weights
        return self

    def leave_one_out(self, groups: Tensor | None = None) -> Tensor:
        """[vectors, outputs]: each vector's prediction by a fit without its group [vectors], such as its text."""
        count, device = len(self._targets), self._targets.device
        groups = torch.arange(count, device=device) if groups is None else groups
        _, sizes = groups.unique(return_counts=True)
        if len(sizes) < 2:
            raise ValueError("leaving one group out needs two or more")
        centred, predictions = self._centred, self._targets.clone()
        solver = (
            torch.linalg.solve(self._system, centred).T if self._dual else torch.linalg.solve(self._system, centred.T)
        )
        residuals, shares = self._centred_targets - centred @ self.weights, self._shares.sqrt()
        for own in groups.argsort().split(sizes.tolist()):
            influence = centred[own] @ solver[:, own] + shares[own].outer(shares[own])  # its block of the hat matrix
            errors = torch.linalg.solve(torch.eye(len(own)).to(influence) - influence, residuals[own])
            predictions[own] -= errors / self._roots[own]
        return predictions


def names_prior(vectors: Tensor, targets: Tensor, names: Tensor) -> Tensor:
    """[width, outputs], from `names` [outputs, width], in which an output with no name is zero.

    Their weight is by generalised least squares of the targets on their scores: near zero where the two disagree.
    """
    present = names.any(1)
    prior = (names - names.sum(0) / present.sum().clamp(min=1)).T * present
    scores = vectors @ prior - vectors.mean(0) @ prior
    fit = Ridge(vectors, scores, 1.0)
    unexplained = scores - vectors @ fit.weights - fit.bias
    weight = ((unexplained * targets).sum() + _NAMES_TRUST) / ((unexplained * scores).sum() + _NAMES_TRUST)
    return prior * weight.clamp(min=0)


class RidgeHead(Head):
    """Learns only a penalty and a temperature. The outputs' names are the prior, or else a trained plain layer."""

    name = "ridge"

    def __init__(self, linear: nn.Linear | None, width: int, form: Rows, settings: HeadSettings) -> None:
        super().__init__(linear)
        self.form = form
        self.log_penalty = nn.Parameter(torch.tensor(0.3).log())
        self.log_scale = nn.Parameter(torch.tensor(form.ridge_scale).log())

    def write(self, support: Iterable[Support], run: Runner = nn.Module.__call__) -> Tensor:
        """[outputs, width + 1]. The support set standardises the vectors, to unit length."""
        vectors, targets = (torch.cat(parts) for parts in zip(*support, strict=True))
        named = targets == NAMES
        names, examples = named.T.to(vectors) @ vectors, targets.any(1) & ~named.any(1)
        vectors, targets = vectors[examples], targets[examples]
        if not len(vectors):  # as when the one row that teaches anything is left out
            vectors, targets = (own.new_zeros(1, own.shape[1]) for own in (vectors, targets))
        spread, scale = self.form.spread(vectors)[:, None], self.log_scale.exp()
        vectors, (wanted, present) = vectors / spread.T, self.form.ridge_targets(targets)
        plain = None if self.linear is None else self.linear.weight.T * spread / scale
        prior = self.prior(vectors, targets, names_prior(vectors, wanted, names / spread.T) if named.any() else plain)
        fit = Ridge(vectors, wanted, self.log_penalty.exp(), prior, self.form.importance(targets))
        return without_absent(scale * torch.cat([fit.weights / spread, fit.bias[None]]).T, present)

    def prior(self, vectors: Tensor, targets: Tensor, given: Tensor | None) -> Tensor | None:
        """[width, outputs], from the standardised support set and what the names or the plain layer give."""
        return given

    def read_out(self, vectors: Tensor, written: Tensor, run: Runner) -> Output:
        return Output(Rows().logits(vectors, written), vectors)

    def adapted(self) -> dict[str, str]:
        """The prior acts only through what is written."""
        return {}
