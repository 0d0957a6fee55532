"""Whether one choice does better than another on the same few examples."""

from collections.abc import Sequence

import numpy as np


def sure_lead(credits: Sequence[float], usual: Sequence[float]) -> float:
    """The mean gain over `usual`, less its standard error. Under zero if only one example differs, or none."""
    gains = np.subtract(credits, usual)
    return float(gains.mean() - gains.std(ddof=1) / len(gains) ** 0.5 - 1e-9) if len(gains) > 1 else -np.inf
