"""The exact probability of each likely span, from the chain of tags."""

import numpy as np

from ..rows import ABSENT, Floats
from .tags import ALONE, FIRST, FLOOR, LAST, MIDDLE, ROLES, chain, tag

Chances = list[tuple[float, int, int, int]]
_LEAST, _SHARE_OF_BEST = 1e-3, 0.05


def likely_spans(logits: Floats) -> list[Chances]:
    """For each text of [words, texts, tags]: the probability, field and word range of each span near its field's best.

    A step along the chain costs about as much for many texts as for one.
    """
    words, texts, _ = logits.shape
    found: list[Chances] = [[] for _ in range(texts)]
    if not words:
        return found
    chances, onward, from_before = _along_chain(logits)
    starts = chances[..., 1:].reshape(words, texts, -1, ROLES)[..., FIRST :: ALONE - FIRST]
    floors = np.maximum(_LEAST, _SHARE_OF_BEST * starts.max(0).max(2))
    places = (starts > floors[..., None]).nonzero()
    # As Python's own numbers, which are several times faster one by one.
    cases = (own.tolist() for own in (*places, starts[places], floors[places[1:3]] / 2))
    for first, text, field, alone, chance, floor in zip(*cases, strict=True):
        if alone:
            found[text].append((chance, field, first, first + 1))
            continue
        middle, closing = tag(field, MIDDLE), tag(field, LAST)
        for last in range(first + 1, words):
            share = chance / from_before.item(last, text, middle)
            if (whole := share * onward.item(last, text, closing)) > floor:
                found[text].append((whole, field, first, last + 1))
            if (chance := share * onward.item(last, text, middle)) < floor:
                break
    return found


def _along_chain(logits: Floats) -> tuple[Floats, Floats, Floats]:
    """Each [words, texts, tags]: a tag's probability, its weight with all that follows, and that by the tag before."""
    follows, opens, closes = chain(logits.shape[2] // ROLES)
    onward = np.exp(np.maximum(logits - logits.max(2, keepdims=True), FLOOR)) * (logits > ABSENT / 2) + 1e-100
    from_before, reach, ones = np.empty_like(onward), closes, np.ones((len(follows), 1))
    for here, before in zip(onward[::-1], from_before[::-1], strict=True):
        here *= reach
        here /= here.dot(ones)
        before[:] = reach = here.dot(follows.T)
    chances = onward.copy()
    chances[0] *= opens / onward[0].dot(opens)[:, None]
    for last, before, here in zip(chances, from_before[1:], chances[1:], strict=False):
        here *= (last / before).dot(follows)
    return chances, onward, from_before
