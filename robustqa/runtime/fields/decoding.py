"""From a text's logits to its likely values, each with a probability."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..rows import ABSENT, Floats, Ints
from ..spans import Span
from .tags import ALONE, FIRST, FLOOR, LAST, MIDDLE, ROLES, chain, tag
from .words import value_key

Candidates = dict[str, list[Span]]
UNCHANGED = (1.0, 0.0, 0.0)
_LEAST, _SHARE_OF_BEST = 1e-3, 0.05


@dataclass(frozen=True)
class Calibration:
    """A factor and a bias for each tag's logit, each field's weights for `evidence`, and what a value must score."""

    scale: float = 1.0
    biases: Sequence[float] = ()
    weights: dict[str, tuple[float, float, float]] = dataclasses.field(default_factory=dict)
    threshold: float = 0.4

    def adjust(self, logits: Floats) -> Floats:
        return np.where(logits > ABSENT / 2, self.scale * logits.astype(float) + (self.biases or 0), ABSENT)


@dataclass(frozen=True)
class Filled:
    """Each field's values, best first, and the probability that its cell is right, whether filled or blank."""

    values: Mapping[str, list[Span]]
    confidence: Mapping[str, float]

    @property
    def text(self) -> str:
        return "; ".join(f"{name}: {cell_text(spans)}" for name, spans in self.values.items() if spans)

    @property
    def doubt(self) -> float:
        """How many of its cells are expected to be wrong."""
        return sum(1 - chance for chance in self.confidence.values())


def cell_text(spans: Sequence[Span]) -> str:
    return " | ".join(span.text for span in sorted(spans, key=lambda span: span.start))


def find_candidates(text: str, words: Ints, logits: Floats, fields: Sequence[str]) -> Candidates:
    """Distinct values that do not overlap, best first. One that occurs twice has the chance that either is right."""
    found: list[dict[str, Span]] = [{} for _ in fields]
    taken = bytearray(len(words))
    for chance, field, first, after in sorted(_likely_spans(logits), reverse=True):
        if taken.find(1, first, after) < 0:
            taken[first:after] = b"\1" * (after - first)
            start, end = words.item(first, 0), words.item(after - 1, 1)
            if best := found[field].get(key := value_key(text[start:end])):
                start, end, chance = best.start, best.end, 1 - (1 - best.score) * (1 - chance)
            found[field][key] = Span(text[start:end], start, end, chance)
    return {name: sorted(own.values(), key=lambda span: -span.score) for name, own in zip(fields, found, strict=True)}


def _likely_spans(logits: Floats) -> Iterator[tuple[float, int, int, int]]:
    """The exact probability, field and word range of each span that is not far behind its field's best."""
    if not len(logits):
        return
    follows, opens, closes = chain(logits.shape[1] // ROLES)
    weights = np.exp(np.maximum(logits - logits.max(1, keepdims=True), FLOOR)) * (logits > ABSENT / 2) + 1e-100
    # Each word's weight for each tag, with all that can come after it; and the same summed by the tag before.
    onward, from_before, reach = np.empty_like(weights), np.empty_like(weights), closes
    for at in range(len(weights) - 1, -1, -1):
        here = weights[at] * reach
        onward[at] = here = here / weights[at].dot(reach)
        from_before[at] = reach = follows.dot(here)
    chances = np.empty_like(weights)
    chances[0] = here = opens * onward[0] / opens.dot(onward[0])
    for at in range(1, len(weights)):
        chances[at] = here = (here / from_before[at]).dot(follows) * onward[at]
    starts = chances[:, 1:].reshape(len(chances), -1, ROLES)[..., FIRST :: ALONE - FIRST]
    floors = np.maximum(_LEAST, _SHARE_OF_BEST * starts.max((0, 2)))
    # As Python's own numbers, which are several times faster one by one.
    for first, field, alone in zip(*(own.tolist() for own in (starts > floors[:, None]).nonzero()), strict=True):
        chance, floor = starts.item(first, field, alone), floors.item(field) / 2
        if alone:
            yield chance, field, first, first + 1
            continue
        middle, closing = tag(field, MIDDLE), tag(field, LAST)
        for last in range(first + 1, len(weights)):
            share = chance / from_before.item(last, middle)
            if (whole := share * onward.item(last, closing)) > floor:
                yield whole, field, first, last + 1
            if (chance := share * onward.item(last, middle)) < floor:
                break


def evidence(spans: Sequence[Span]) -> Iterator[tuple[float, float, float]]:
    """For each of a cell's candidates: its log odds, the log of its share of the cell, and a constant."""
    total = sum(span.score for span in spans)
    for span in spans:
        chance = min(span.score, 1 - 1e-4)
        yield math.log(chance / (1 - chance)), math.log(span.score / total), 1.0


def decide(candidates: Candidates, calibration: Calibration) -> Filled:
    values: Candidates = {name: [] for name in candidates}
    confidence = dict.fromkeys(candidates, 1.0)
    for name, spans in candidates.items():
        odds, share, constant = calibration.weights.get(name, UNCHANGED)
        for span, (one, two, _) in zip(spans, evidence(spans), strict=True) if spans else ():
            chance = (1 + math.tanh((odds * one + share * two + constant) / 2)) / 2
            if kept := chance > calibration.threshold:
                values[name].append(Span(span.text, span.start, span.end, chance))
            confidence[name] *= chance if kept else 1 - chance
        values[name].sort(key=lambda span: -span.score)
    return Filled(values, confidence)
