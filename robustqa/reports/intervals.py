"""Bootstrap intervals that resample whole groups, since questions on one passage rise and fall together."""

from collections.abc import Sequence

import numpy as np

_RESAMPLES = 2000


def mean_with_interval(values: Sequence[float], groups: Sequence[int]) -> tuple[float, float, float]:
    """The mean and its 95% interval. For a paired comparison, pass each example's difference."""
    _, members = np.unique(groups, return_inverse=True)
    sums, counts = np.bincount(members, weights=values), np.bincount(members)
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(sums), size=len(sums)) for _ in range(_RESAMPLES))
    low, high = np.percentile([sums[draw].sum() / counts[draw].sum() for draw in draws], [2.5, 97.5])
    return float(np.mean(values)), float(low), float(high)
