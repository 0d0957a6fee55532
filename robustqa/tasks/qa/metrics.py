"""Exact match and F1 of one answer, as the official SQuAD 1.1 script defines them.

With no gold answer, as in SQuAD 2.0, only an empty prediction is right.
"""

import re
import string
from collections import Counter
from collections.abc import Iterable

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def words(text: str) -> list[str]:
    """Lower case, without ASCII punctuation and English articles."""
    return re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()


def exact_match(prediction: str, golds: Iterable[str]) -> float:
    return float(words(prediction) in ([words(gold) for gold in golds] or [[]]))


def f1(prediction: str, golds: Iterable[str]) -> float:
    predicted = Counter(words(prediction))

    def against(gold: Counter[str]) -> float:
        shared = (predicted & gold).total()
        return 2 * shared / (predicted.total() + gold.total()) if shared else 0.0

    return max((against(Counter(words(gold))) for gold in golds), default=float(not predicted))
