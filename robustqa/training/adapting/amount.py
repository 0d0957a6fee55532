"""How much of training's change to keep, from held-out scores."""

from collections.abc import Mapping, Sequence

import numpy as np


def shares_to_try(usual: float) -> list[float]:
    return [usual, usual / 2, 1.0]


def best_share(credits: Mapping[float, Sequence[float]]) -> float:
    """From each example's credit at each share. The first share stands unless another leads by a standard error."""
    (usual, base), *others = credits.items()
    leads = {usual: 0.0}
    for share, own in others if len(base) > 1 else ():
        gains = np.subtract(own, base)
        leads[share] = gains.mean() - gains.std(ddof=1) / len(gains) ** 0.5 - 1e-9
    return max(leads, key=leads.__getitem__)
