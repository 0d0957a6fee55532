"""A generator that also writes the ridge's metric: how much each dimension and each vector of a support set counts."""

import math

import torch
from torch import Tensor, nn

from robustqa.heads.forms import Rows
from robustqa.heads.leopard_ridge import LeopardRidgeHead
from robustqa.heads.settings import HeadSettings

_STATISTICS, _FLOOR = 6, 0.05


class LeopardMetricHead(LeopardRidgeHead):
    """All that it adds starts at zero, where this is the plain ridge head."""

    name = "leopard-metric"

    def __init__(self, linear: nn.Linear | None, width: int, form: Rows, settings: HeadSettings) -> None:
        super().__init__(linear, width, form, settings)
        self.emphasis = nn.Parameter(torch.zeros(width))
        self.relevance = nn.Sequential(nn.Linear(_STATISTICS, 16), nn.Tanh(), nn.Linear(16, 1))
        self.weigher = nn.Sequential(nn.Linear(width, 32), nn.Tanh(), nn.Linear(32, 2))
        nn.init.normal_(self.weigher.get_parameter("0.weight"))  # the vectors have unit length
        for weights in (*self.relevance[2].parameters(), *self.weigher[2].parameters()):
            nn.init.zeros_(weights)

    def metric(self, vectors: Tensor, targets: Tensor, spread: Tensor) -> tuple[Tensor, Tensor]:
        unit, kinds = (vectors - vectors.mean(0)) / spread.T, self.form.kinds(targets)
        weights = self.weigher(unit).gather(1, (kinds > 0).long()[:, None])[:, 0]
        log_stretch = (self.emphasis + self.relevance(self._statistics(vectors, unit, kinds))[:, 0]) / 2
        return log_stretch.exp()[:, None], self.form.importance(targets) * (2 * (weights / 8).tanh()).exp()

    @torch.no_grad()
    def _statistics(self, vectors: Tensor, unit: Tensor, kinds: Tensor) -> Tensor:
        """[width, statistics]: how well each dimension tells the kinds apart, and from how many vectors."""
        scores = unit / (unit.square().mean(0) + 1e-9).sqrt()
        members = (kinds == kinds[kinds > 0].unique()[:, None]).to(scores)
        sizes, count = members.sum(1, keepdim=True), max(len(members), 1)
        means = members @ scores / sizes
        within = ((members @ scores.square() / sizes - means.square()).sum(0) / count).clamp(min=0)
        variances = vectors.var(0, correction=0) + 1e-9
        columns = [
            (means.square().sum(0) / count + _FLOOR).log(),
            (within + _FLOOR).log(),
            (means.sum(0) / count).abs(),
            (variances / variances.mean() + _FLOOR).log(),
            torch.full_like(within, math.log1p(float(sizes.sum()) / count) - 2),
            (self.form.emphasis(len(within)) > 1).to(within),
        ]
        return torch.stack(columns, 1)
