"""How a generator's pooled output becomes weights, and those logits. A task names the form that suits it.

Weights with a bias are [outputs, width + 1], the bias last. An output that a dataset does not use gets the bias ABSENT,
and so no probability and no gradient.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from robustqa.runtime.rows import ABSENT as ABSENT


class Rows:
    """LEOPARD's own: a class's row is the generator's output, pooled over that class."""

    ridge_scale = 4.0  # the logits over a new ridge head's predictions
    variance_floor = 0.1  # of the mean variance: with a few vectors, a dimension can be constant by chance

    def ridge_targets(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        """What a ridge head regresses on [vectors, outputs], and which outputs it can give [outputs]."""
        return targets, (targets > 0).any(0)

    def importance(self, targets: Tensor) -> Tensor:
        """[vectors]: how much each vector's error counts for a ridge head."""
        return targets.new_ones(len(targets))

    def exemplars(self, targets: Tensor) -> Tensor:
        """[outputs, vectors]: those from which a generator writes each output's prior for a ridge head."""
        return (targets > 0).T

    def emphasis(self, width: int) -> Tensor:
        """[width]: how much each dimension counts for a ridge head, once standardised."""
        return torch.ones(width)

    def spread(self, vectors: Tensor) -> Tensor:
        """[width]: what standardises the support set [vectors, width], to about unit length."""
        variances, emphasis = vectors.var(0, correction=0), self.emphasis(vectors.shape[1]).to(vectors)
        floored = variances + self.variance_floor * variances.mean() + 1e-12
        return (emphasis.square().sum() * floored).sqrt() / emphasis

    def generator_width(self, projection_width: int) -> int:
        return projection_width + 1

    def classes(self, targets: Tensor) -> Tensor:
        """[vectors, outputs] to [classes, vectors], true where the vector is pooled into the class."""
        return (targets > 0).T

    def write_head(self, pooled: Tensor) -> Tensor:
        """From [classes, generator_width], in which a class with no support is zero."""
        return without_absent(pooled, pooled.any(1))

    def logits(self, projected: Tensor, head: Tensor) -> Tensor:
        return functional.linear(projected, head[:, :-1], head[:, -1])

    def default_head(self, heads: Sequence[Tensor]) -> Tensor:
        return merged(heads)


class Classes(Rows):
    """For a ridge head on one vector a text, of which there may be only two."""

    ridge_scale, variance_floor = 10.0, 0.5

    def ridge_targets(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        return (targets > 0).to(targets), (targets > 0).any(0)


class Prototypes(Rows):
    """Logits that are minus half the squared distance to each class's centre, up to a term that all classes share.

    Distances are in units of the centres' own spread, so the scale suits any encoder. The generator's last output
    is the logarithm of a further factor.
    """

    def write_head(self, pooled: Tensor) -> Tensor:
        present = pooled.any(1)
        centres, middle = pooled[:, :-1], pooled[present, :-1].mean(0)
        offsets = centres - middle
        scale = pooled[present, -1].mean().exp() / (offsets[present].square().sum(1).mean() + 1e-6)
        biases = -(offsets * (centres + middle)).sum(1, keepdim=True) / 2
        return without_absent(scale * torch.cat([offsets, biases], 1), present)


class StartAndEnd(Rows):
    """For r in (start, end), `pool g_r(gold r tokens) - pool g_r(other tokens)`. A bias would cancel in the softmax."""

    def generator_width(self, projection_width: int) -> int:
        return 2 * projection_width

    def classes(self, targets: Tensor) -> Tensor:
        return torch.cat([targets > 0, targets < 0], 1).T

    def write_head(self, pooled: Tensor) -> Tensor:
        """[4, 2 * projection] to [2, projection]. The generator's first half is g_start, and its second g_end."""
        start, end = (pooled[:2] - pooled[2:]).unflatten(1, (2, -1))
        return torch.stack([start[0], end[1]])

    def logits(self, projected: Tensor, head: Tensor) -> Tensor:
        return projected @ head.T


def merged(heads: Sequence[Tensor]) -> Tensor:
    """Each label's row, averaged over the heads that have it."""
    stacked = torch.stack(list(heads))
    present = stacked[:, :, -1:] > ABSENT / 2
    return without_absent((stacked * present).sum(0) / present.sum(0).clamp(min=1), present.any(0).squeeze(1))


def without_absent(head: Tensor, present: Tensor) -> Tensor:
    absent_row = head.new_zeros(head.shape[1])
    absent_row[-1] = ABSENT
    return torch.where(present[:, None], head, absent_row)
