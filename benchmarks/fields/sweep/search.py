"""Which variants to try next: Thompson sampling, under a model in which the settings' effects add up."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.fields.sweep.settings import OTHER_VALUES

Line = Mapping[str, Any]
CHANGES = [(name, value) for name, values in OTHER_VALUES.items() for value in values]
_USUAL_EFFECT, _EFFECT_SPREAD, _NOISE = -0.2, 0.4, 0.35  # in F1


def score(line: Line) -> float:
    """With the best share of the change."""
    return max(fmean(own.values()) for own in line["F1"].values())


def effects(lines: Sequence[Line]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The mean [changes] and covariance [changes, changes] of their effects. Each round has its own level."""
    made = np.array([[line["changes"].get(name) == value for name, value in CHANGES] for line in lines], float)
    made, scores = made.reshape(-1, len(CHANGES)), np.array([*map(score, lines)])
    for seed in {line["round"] for line in lines}:
        own = np.array([line["round"] == seed for line in lines])
        # A run that diverged says little about its other settings.
        scores[own] = scores[own].clip(min=np.median(scores[own]) - 3)
        made[own] -= made[own].mean(0)
        scores[own] -= scores[own].mean()
    covariance = np.linalg.inv(made.T @ made / _NOISE**2 + np.eye(len(CHANGES)) / _EFFECT_SPREAD**2)
    return covariance @ (made.T @ scores / _NOISE**2 + _USUAL_EFFECT / _EFFECT_SPREAD**2), covariance


def best_changes(gains: NDArray[Any], least: float = 0) -> dict[str, float]:
    return dict(CHANGES[at] for at in gains.argsort() if gains[at] > least)


def drawn(lines: Sequence[Line], count: int, seed: int) -> list[dict[str, float]]:
    """From a widened posterior, so that the variants of a round still differ."""
    mean, covariance = effects(lines)
    draws = np.random.default_rng(seed).multivariate_normal(mean, covariance * (3 if lines else 1), count)
    return [best_changes(gains, 0.05) for gains in draws]


def effects_text(lines: Sequence[Line]) -> str:
    mean, covariance = effects(lines)
    margins = 1.96 * covariance.diagonal() ** 0.5
    return "\n".join(
        f"{CHANGES[at][0]} {CHANGES[at][1]}: {mean[at]:+.2f} ± {margins[at]:.2f}" for at in (-mean).argsort()
    )
