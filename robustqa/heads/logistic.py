"""Logistic regression as a start for a plain layer."""

import warnings
from collections.abc import Sequence

import torch
from torch import Tensor, nn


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


@torch.no_grad()
def fit_logistic_each(layer: nn.Linear, vectors: Tensor, members: Tensor) -> None:
    """One regression for each output, from `members` [rows, outputs]. One that every row has gets only a bias."""
    pair = nn.Linear(layer.in_features, 2).to(vectors)
    for output, own in enumerate(members.T[: layer.out_features]):
        if own.all() or not own.any():
            layer.weight[output], layer.bias[output] = 0, 4 if own.all() else -4
        else:
            fit_logistic(pair, vectors, own.long().tolist())
            layer.weight[output], layer.bias[output] = 2 * pair.weight[1], 2 * pair.bias[1]
