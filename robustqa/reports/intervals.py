"""Bootstrap intervals that resample whole groups, since questions on one passage rise and fall together."""

from collections.abc import Sequence

import numpy as np

Interval = tuple[float, float, float]
_RESAMPLES, _AT_ONCE = 2000, 100


def mean_with_interval(values: Sequence[float], groups: Sequence[int]) -> Interval:
    """The mean and its 95% interval. For a paired comparison, pass each example's difference."""
    return macro_mean_with_interval([(values, groups)])


def macro_mean_with_interval(datasets: Sequence[tuple[Sequence[float], Sequence[int]]], fewer: int = 0) -> Interval:
    """The same for the mean of several datasets' means. Each is resampled apart.

    Drawing one group `fewer` than there are keeps the interval of a few groups from being too narrow.
    """
    rng, resampled = np.random.default_rng(0), []
    for values, groups in datasets:
        _, members = np.unique(groups, return_inverse=True)
        sums, counts = np.bincount(members, weights=values), np.bincount(members)
        draws = (rng.integers(len(sums), size=(_AT_ONCE, len(sums) - fewer)) for _ in range(_RESAMPLES // _AT_ONCE))
        resampled.append(np.concatenate([sums[draw].sum(1) / counts[draw].sum(1) for draw in draws]))
    low, high = np.percentile(np.mean(resampled, 0), [2.5, 97.5])
    return float(np.mean([np.mean(values) for values, _ in datasets])), float(low), float(high)


def gain_text(mean: float, low: float, high: float, digits: int = 1) -> str:
    return f"{mean:+.{digits}f} ({low:+.{digits}f} to {high:+.{digits}f})"
