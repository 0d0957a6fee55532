"""From a text's logits to its likely values, each with a probability."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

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
        if not any(taken[first:after]):
            taken[first:after] = b"\1" * (after - first)
            start, end = int(words[first, 0]), int(words[after - 1, 1])
            best = found[field].get(key := value_key(text[start:end])) or Span(text[start:end], start, end, 0.0)
            found[field][key] = Span(best.text, best.start, best.end, 1 - (1 - best.score) * (1 - chance))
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
        onward[at] = here = here / here.sum()
        from_before[at] = reach = follows @ here
    chances = np.empty_like(weights)
    chances[0] = here = opens * onward[0] / (opens @ onward[0])
    for at in range(1, len(weights)):
        chances[at] = here = (here / from_before[at]) @ follows * onward[at]
    starts = chances[:, 1:].reshape(len(chances), -1, ROLES)[..., [FIRST, ALONE]]
    floors = np.maximum(_LEAST, _SHARE_OF_BEST * starts.max((0, 2)))
    for first, field, alone in np.argwhere(starts > floors[:, None]).tolist():
        chance, middle = float(starts[first, field, alone]), tag(field, MIDDLE)
        if alone:
            yield chance, field, first, first + 1
            continue
        for last in range(first + 1, len(weights)):
            share = chance / from_before[last, middle]
            if (whole := share * onward[last, tag(field, LAST)]) > floors[field] / 2:
                yield float(whole), field, first, last + 1
            if (chance := share * onward[last, middle]) < floors[field] / 2:
                break


def evidence(spans: Sequence[Span]) -> Iterator[tuple[float, float, float]]:
    """For each of a cell's candidates: its log odds, the log of its share of the cell, and a constant."""
    total = sum(span.score for span in spans)
    for span in spans:
        chance = min(span.score, 1 - 1e-4)
        yield math.log(chance / (1 - chance)), math.log(span.score / total), 1.0


def decide(candidates: Candidates, calibration: Calibration) -> Filled:
    values, confidence = {}, {}
    for name, spans in candidates.items():
        odds, share, constant = calibration.weights.get(name, UNCHANGED)
        chances = [(1 + math.tanh((odds * one + share * two + constant) / 2)) / 2 for one, two, _ in evidence(spans)]
        kept = (
            replace(s, score=chance) for s, chance in zip(spans, chances, strict=True) if chance > calibration.threshold
        )
        values[name] = sorted(kept, key=lambda span: -span.score)
        confidence[name] = math.prod(chance if chance > calibration.threshold else 1 - chance for chance in chances)
    return Filled(values, confidence)
