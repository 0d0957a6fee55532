"""Output layers over one list of labels. A head is [labels, width + 1], with the bias last.

A dataset uses only some of the labels. The others get the bias ABSENT, and so no probability and no gradient.
"""

import warnings
from collections.abc import Sequence

import torch
from torch import Tensor, nn

ABSENT = -1e4


def rows_as_written(pooled: Tensor) -> Tensor:
    """LEOPARD's head: a class's row is the generator's pooled output."""
    return _without_absent(pooled, _present(pooled))


def nearest_prototype(pooled: Tensor) -> Tensor:
    """Logits that are minus half the squared distance to each class's centre, up to a term that all classes share.

    Distances are in units of the centres' own spread, so the scale suits any encoder. The generator's last output
    is the logarithm of a further factor.
    """
    present = _present(pooled)
    centres, middle = pooled[:, :-1], pooled[present, :-1].mean(0)
    offsets = centres - middle
    scale = pooled[present, -1].mean().exp() / (offsets[present].square().sum(1).mean() + 1e-6)
    biases = -(offsets * (centres + middle)).sum(1, keepdim=True) / 2
    return _without_absent(scale * torch.cat([offsets, biases], 1), present)


def merged(heads: Sequence[Tensor]) -> Tensor:
    """Each label's row, averaged over the heads that have it."""
    stacked = torch.stack(list(heads))
    present = stacked[:, :, -1:] > ABSENT / 2
    return _without_absent((stacked * present).sum(0) / present.sum(0).clamp(min=1), present.any(0).squeeze(1))


@torch.no_grad()
def fit_logistic(layer: nn.Linear, vectors: Tensor, labels: Sequence[int]) -> None:
    """Set the layer to a logistic regression of `labels` on `vectors` [rows, width], whatever their scale."""
    from sklearn.linear_model import LogisticRegression

    middle = vectors.mean(0)
    spread = (vectors - middle).square().sum(1).mean().sqrt().clamp(min=1e-6)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # few examples of each are the point
        model = LogisticRegression(C=10, max_iter=1000).fit(((vectors - middle) / spread).cpu().numpy(), labels)
    weights, biases = (torch.tensor(values).to(vectors) for values in (model.coef_, model.intercept_))
    if len(model.classes_) == 2:  # scikit-learn keeps one row: the difference of ours
        weights, biases = torch.cat([-weights, weights]) / 2, torch.cat([-biases, biases]) / 2
    layer.weight.copy_(weights / spread)
    layer.bias.copy_(biases - layer.weight @ middle)


def _present(pooled: Tensor) -> Tensor:
    """A class with no support pools to zero."""
    return pooled.any(1)


def _without_absent(head: Tensor, present: Tensor) -> Tensor:
    absent_row = head.new_zeros(head.shape[1])
    absent_row[-1] = ABSENT
    return torch.where(present[:, None], head, absent_row)
