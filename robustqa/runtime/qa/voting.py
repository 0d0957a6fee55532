"""Choosing the span that its rivals agree with most: minimum Bayes risk, for a blend of exact match and F1.

Checkpoints hold only the temperature, so the rest must never change.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..spans import Span
from .traits import margins, overlaps, words

_FOR_OVERLAP = 1 / 3  # of a vote; the rest is only for the same words


def voted(spans: Sequence[Span], temperature: float) -> list[Span]:
    """Each rival hands the winner the share of its probability by which they agree, so the scores keep their sum.

    `spans` are best first, and none is empty.
    """
    chances = np.exp(margins(spans) / temperature)
    chances *= sum(span.score for span in spans) / chances.sum()
    overlap = overlaps([words(span.text) for span in spans])
    shares = np.where(overlap == 1, 1, _FOR_OVERLAP * overlap)  # [spans, spans]
    np.fill_diagonal(shares, 1)  # also for a span with no words
    votes = (shares * chances).sum(1)  # not a matrix product, whose rounding could part spans of the same words
    winner = int(votes.argmax())
    scores = chances * (1 - shares[winner])
    scores[winner] = min(votes[winner], 1)
    return [replace(spans[index], score=float(scores[index])) for index in np.argsort(-scores, kind="stable")]
