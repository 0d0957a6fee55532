"""The threshold above which a reader gives no answer."""

from collections.abc import Sequence

import numpy as np


def best_threshold(leads: Sequence[float], gains: Sequence[float]) -> float:
    """The cut with the highest total gain, where a question is answered if its lead is at most the cut.

    `leads` say by how much no answer beats the best span, and `gains` what answering earns over abstaining. Of equal
    cuts the one nearest zero wins, since that is where training puts it.
    """
    if not leads:
        return 0.0
    levels, members = np.unique(leads, return_inverse=True)
    totals = np.append(0, np.bincount(members, weights=gains).cumsum())
    cuts = np.concatenate([[min(levels[0] - 1, 0)], (levels[:-1] + levels[1:]) / 2, [max(levels[-1] + 1, 0)]])
    return float(min(cuts[totals >= totals.max() - 1e-9], key=abs))
