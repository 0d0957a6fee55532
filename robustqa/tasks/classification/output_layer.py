"""A calibrated output layer from text vectors, with the labels' names as its prior."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from robustqa.heads.calibrating import most_probable
from robustqa.heads.forms import Classes
from robustqa.heads.logistic import MULTI_LABEL_BIAS, logistic_by_folds
from robustqa.heads.ridge import Ridge, names_prior

_PENALTIES, _NATS_TO_SWITCH = (0.7, 0.17, 2.8), 2.0
_BALANCE = 0.25  # a class's targets grow with this power of its rarity
_SCALE, _SCALE_DEVIATION, _NAMES_ALONE = 7.0, 0.7, 10.0
_SCALE_OF_A_CLASS = 3.2  # the more classes, the smaller a ridge's scores
_MOST_CALIBRATED, _LOGISTIC_FOLDS = 5000, 4


class Layer(NamedTuple):
    """`weights` [width, labels], `bias` [labels], and the logits [scored, labels] of rows that were left out."""

    weights: Tensor
    bias: Tensor
    left_out: Tensor


def fit_layer(
    vectors: Tensor, members: Tensor, names: Tensor, folds: Tensor, scored: list[int], multi_label: bool
) -> Layer:
    """From [rows, width], [rows, labels] of 0 and 1, [labels, width], and each row's fold. Only `scored` rows judge."""
    if not len(vectors):
        return Layer(_NAMES_ALONE * (names - names.mean(0)).T, torch.zeros(len(names)), members)
    spread, counts = Classes().spread(vectors), members.sum(0).clamp(min=1)
    vectors, targets = vectors / spread, members * (counts.mean() / counts) ** _BALANCE
    prior = names_prior(vectors, targets, names / spread)
    ridge, tried = Ridge(vectors, targets, _PENALTIES[0], prior), []
    for number, penalty in enumerate(_PENALTIES if scored else _PENALTIES[:1]):
        left_out = ridge.solve(penalty).leave_one_out(folds)[scored] if scored else members[:0]
        loss, layer = _calibrated(Layer(ridge.weights, ridge.bias, left_out), members[scored], multi_label)
        tried.append((loss + _NATS_TO_SWITCH * bool(number), layer))
    best = min(tried, key=lambda own: own[0])[1]
    if scored:  # among many classes, a ridge lets some hide others
        weights, bias, logits = logistic_by_folds(
            vectors, members, _SCALE * prior, folds % _LOGISTIC_FOLDS, multi_label
        )
        scale, shift = _usual(len(names), multi_label)
        scores = Layer(weights / scale, (bias - shift) / scale, (logits[scored] - shift) / scale)
        second = _calibrated(scores, members[scored], multi_label)[1]
        best = Layer(*((one + two) / 2 for one, two in zip(best, second, strict=True)))
    return best._replace(weights=best.weights / spread[:, None])


def _usual(labels: int, multi_label: bool) -> tuple[float, float]:
    """The scale and shift before any row is left out."""
    return (_SCALE, MULTI_LABEL_BIAS) if multi_label else (_SCALE_OF_A_CLASS * math.sqrt(labels), 0)


def _calibrated(scores: Layer, members: Tensor, multi_label: bool) -> tuple[float, Layer]:
    """Scaled and shifted from a ridge's scores to logits, with the loss that is left."""
    some = torch.randperm(len(members), generator=torch.Generator().manual_seed(0))[:_MOST_CALIBRATED]
    entropy = functional.binary_cross_entropy_with_logits if multi_label else functional.cross_entropy

    def parts(numbers: Tensor) -> tuple[Tensor, Tensor]:
        scale, shift = _usual(members.shape[1], multi_label)
        return scale * (_SCALE_DEVIATION * numbers[0]).exp(), shift + numbers[1] * multi_label

    def loss(numbers: Tensor) -> Tensor:
        scale, shift = parts(numbers)
        return entropy(scale * scores.left_out[some] + shift, members[some], reduction="sum")

    left, best = most_probable(loss, 2, 20)
    scale, shift = map(float, parts(best))
    return left, Layer(scale * scores.weights, scale * scores.bias + shift, scale * scores.left_out + shift)
