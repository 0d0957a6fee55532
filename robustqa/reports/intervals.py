"""Bootstrap intervals that resample whole groups, since questions on one passage rise and fall together."""

from collections.abc import Sequence

import numpy as np

_RESAMPLES = 2000


def mean_with_interval(values: Sequence[float], groups: Sequence[int]) -> tuple[float, float, float]:
    """The mean and its 95% interval. For a paired comparison, pass each example's difference."""
    return macro_mean_with_interval([(values, groups)])


def macro_mean_with_interval(datasets: Sequence[tuple[Sequence[float], Sequence[int]]]) -> tuple[float, float, float]:
    """The same for the mean of several datasets' means. Each is resampled apart."""
    rng, resampled = np.random.default_rng(0), []
    for values, groups in datasets:
        _, members = np.unique(groups, return_inverse=True)
        sums, counts = np.bincount(members, weights=values), np.bincount(members)
        draws = (rng.integers(len(sums), size=len(sums)) for _ in range(_RESAMPLES))
        resampled.append([sums[draw].sum() / counts[draw].sum() for draw in draws])
    low, high = np.percentile(np.mean(resampled, 0), [2.5, 97.5])
    return float(np.mean([np.mean(values) for values, _ in datasets])), float(low), float(high)


def gain_text(mean: float, low: float, high: float) -> str:
    return f"{mean:+.1f} ({low:+.1f} to {high:+.1f})"
