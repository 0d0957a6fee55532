"""A tag for each word, and the chain that only whole values can pass along (a conditional random field).

Tag 0 is "no field". Each field then has four: a value's first word, a middle one, its last, and a value of one word.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

FIRST, MIDDLE, LAST, ALONE = range(4)
ROLES = 4
OUTSIDE, UNKNOWN = 0, -1
FLOOR = -40.0  # no tag's logit counts as further below its word's best, so that no chain's weight underflows


def tag(field: int, role: int) -> int:
    return 1 + ROLES * field + role


@cache
def chain(fields: int) -> tuple[NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_]]:
    """Which tag may follow which [tags, tags], and which may begin and end a text [tags]."""
    field, role = np.divmod(np.arange(-1, ROLES * fields), ROLES)  # "no field" gets the role ALONE
    opens, closes = np.isin(role, (FIRST, ALONE)), role >= LAST
    return np.where(closes[:, None], opens, ~opens & (field[:, None] == field)).astype(float), opens, closes
