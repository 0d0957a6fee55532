"""Exact match and F1 of one answer, as the official SQuAD 2.0 script defines them.

A gold answer that normalises to nothing does not count. With none left, only an empty prediction is right.
"""

from collections import Counter
from collections.abc import Iterable

from robustqa.runtime.qa.traits import words


def exact_match(prediction: str, golds: Iterable[str]) -> float:
    return float(words(prediction) in ([*filter(None, map(words, golds))] or [[]]))


def f1(prediction: str, golds: Iterable[str]) -> float:
    predicted = Counter(words(prediction))

    def against(gold: Counter[str]) -> float:
        shared = (predicted & gold).total()
        return 2 * shared / (predicted.total() + gold.total()) if shared else 0.0

    return max((against(Counter(gold)) for gold in map(words, golds) if gold), default=float(not predicted))
