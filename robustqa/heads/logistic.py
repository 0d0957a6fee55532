"""Logistic regression as a start for a plain layer, or with a prior of its own."""

import warnings
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from robustqa.heads.calibrating import most_probable

MULTI_LABEL_BIAS = -3.5
_DEVIATION, _STEPS, _ROWS_AT_ONCE = 5.0, 25, 2048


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


def logistic_by_folds(
    vectors: Tensor, members: Tensor, prior: Tensor, folds: Tensor, multi_label: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Weights [width, outputs] that stay near `prior`, biases, and each vector's logits from the other folds.

    `vectors` [rows, width] are standardised, and `folds` [rows] count from 0. All the fits are made at once.
    """
    mean, fits, (width, outputs) = vectors.mean(0), int(folds.max()) + 2, prior.shape
    inputs = functional.pad(vectors, (0, 1), value=1.0)
    inputs[:, :-1] -= mean
    start = functional.pad(prior, (0, 0, 0, 1), value=MULTI_LABEL_BIAS * multi_label)
    taught = (folds[:, None] != torch.arange(fits))[..., None]  # the last fit has every row

    def weights(numbers: Tensor) -> Tensor:
        return start[:, None] + _DEVIATION * numbers.view(width + 1, fits, outputs)

    def loss(numbers: Tensor) -> Iterator[Tensor]:
        for some, wanted, counted in zip(*(own.split(_ROWS_AT_ONCE) for own in (inputs, members, taught)), strict=True):
            logits = torch.tensordot(some, weights(numbers), 1)
            if multi_label:
                yield ((functional.softplus(logits) - wanted[:, None] * logits) * counted).sum()
            else:
                yield -(logits.log_softmax(2) * wanted[:, None] * counted).sum()

    best = weights(most_probable(loss, (width + 1) * fits * outputs, _STEPS)[1])
    left_out = vectors.new_empty(len(folds), outputs)
    for fold in range(fits - 1):
        left_out[folds == fold] = inputs[folds == fold] @ best[:, fold]
    return best[:-1, -1], best[-1, -1] - mean @ best[:-1, -1], left_out
