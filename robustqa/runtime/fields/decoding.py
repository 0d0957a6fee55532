"""From a text's likely spans to its values, each with a probability."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter, mul

import numpy as np

from ..rows import ABSENT, Floats, Ints
from ..spans import Span
from .chances import Chances
from .words import value_key

Candidates = dict[str, list[Span]]
Evidence = tuple[float, float, float, float]
UNCHANGED = (1.0, 0.0, 0.0, 0.0)
_SCORE = attrgetter("score")


@dataclass(frozen=True)
class Calibration:
    """Each field's weights for `evidence`, and what a value must score.

    A saved model may also have a factor and a bias for each tag's logit, and no weight for the last evidence.
    """

    scale: float = 1.0
    biases: Sequence[float] = ()
    weights: dict[str, Evidence | tuple[float, float, float]] = dataclasses.field(default_factory=dict)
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


def distinct_values(text: str, words: Ints, spans: Chances, fields: Sequence[str]) -> Candidates:
    """Those that do not overlap, best first. One that occurs twice has the chance that either is right."""
    found: list[dict[str, Span]] = [{} for _ in fields]
    taken = bytearray(len(words))
    for chance, field, first, after in sorted(spans, reverse=True):
        if taken.find(1, first, after) < 0:
            taken[first:after] = b"\1" * (after - first)
            start, end = words.item(first, 0), words.item(after - 1, 1)
            if best := found[field].get(key := value_key(text[start:end])):
                start, end, chance = best.start, best.end, 1 - (1 - best.score) * (1 - chance)
            found[field][key] = Span(text[start:end], start, end, chance)
    return {name: sorted(own.values(), key=_SCORE, reverse=True) for name, own in zip(fields, found, strict=True)}


def evidence(candidates: Candidates) -> Iterator[tuple[str, Span, Evidence]]:
    """For each of a row's candidates: its log odds, the log of its share of the cell, 1, and that of the whole row."""
    totals = {name: sum(map(_SCORE, spans)) for name, spans in candidates.items() if spans}
    of_row = sum(totals.values())
    for name, of_cell in totals.items():
        for span in candidates[name]:
            chance = min(span.score, 1 - 1e-4)
            odds = math.log(chance / (1 - chance))
            yield name, span, (odds, math.log(span.score / of_cell), 1.0, math.log(span.score / of_row))


def decide(candidates: Candidates, calibration: Calibration) -> Filled:
    values: Candidates = {name: [] for name in candidates}
    confidence = dict.fromkeys(candidates, 1.0)
    for name, span, own in evidence(candidates):
        chance = (1 + math.tanh(sum(map(mul, calibration.weights.get(name, UNCHANGED), own)) / 2)) / 2
        if kept := chance > calibration.threshold:
            values[name].append(Span(span.text, span.start, span.end, chance))
        confidence[name] *= chance if kept else 1 - chance
    for spans in values.values():
        spans.sort(key=_SCORE, reverse=True)
    return Filled(values, confidence)
