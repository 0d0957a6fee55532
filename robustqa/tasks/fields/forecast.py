"""The F1 of rows that have no labels, from the probabilities of their values and cells."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from robustqa.runtime.fields.decoding import Calibration, Filled

T = TypeVar("T")


@dataclass
class Forecast:
    """The numbers of values that are given, and that are expected to be right and to be missed."""

    calibration: Calibration
    given: int = 0
    right: float = 0.0
    missed: float = 0.0

    def add(self, filled: Filled) -> None:
        """A wrong cell is taken to lack one value, which need not be among the candidates."""
        chances = [span.score for spans in filled.values.values() for span in spans]
        self.given += len(chances)
        self.right += sum(chances)
        self.missed += filled.doubt

    def counting(self, found: Iterable[tuple[T, Filled]]) -> Iterator[tuple[T, Filled]]:
        for example, filled in found:
            self.add(filled)
            yield example, filled

    @property
    def f1(self) -> float | None:
        """None with no value, or where the scores are not calibrated, as after gradient steps."""
        known = self.given and self.calibration.weights
        return 200 * self.right / (self.given + self.right + self.missed) if known else None


def forecast_text(f1: float) -> str:
    return f"By their scores, the new values have an F1 of roughly {f1:.0f}."
