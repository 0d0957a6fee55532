"""How well each field of a sheet is filled in, on rows that were left out."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

from robustqa.reports.intervals import Interval, mean_with_interval
from robustqa.reports.tables import table
from robustqa.reports.verdict import Verdict
from robustqa.tasks.fields.examples import FieldExample
from robustqa.tasks.fields.metrics import count, scores_of

ENOUGH_VALUES, GOOD_F1 = 10, 80


@dataclass(frozen=True)
class FieldScore:
    """`f1` is the score, and the ends of its 95% interval."""

    values: int
    precision: float
    recall: float
    f1: Interval

    @property
    def needs_rows(self) -> bool:
        return self.values < ENOUGH_VALUES or self.f1[0] < GOOD_F1


@dataclass(frozen=True)
class FieldsVerdict(Verdict):
    @cached_property
    def overall(self) -> FieldScore:
        return self._score(None)

    @cached_property
    def fields(self) -> dict[str, FieldScore]:
        return {name: self._score(name) for name in cast(Any, self.trial.after[0]).values}

    def _score(self, field: str | None) -> FieldScore:
        examples = cast(list[FieldExample], self.trial.examples)
        counts = [
            count(each, cast(Any, own).values, field) for each, own in zip(examples, self.trial.after, strict=True)
        ]
        # F1 is the share of all predicted and true values that have a match.
        items = [
            (100.0 * (at < 2 * right), example.group)
            for example, (right, predicted, true) in zip(examples, counts, strict=True)
            for at in range(predicted + true)
        ]
        scores, rows = scores_of(counts), len({group for _, group in items})
        f1, low, high = mean_with_interval(*zip(*items, strict=True)) if items else (0.0, 0.0, 100.0)
        # Resampling rows that are all right, or all wrong, shows no doubt. The exact binomial bound does.
        margin = 100 * (1 - 0.025 ** (1 / rows)) if rows and low == high else 0
        interval = f1, max(low - margin, 0), min(high + margin, 100)
        return FieldScore(sum(true for *_, true in counts), scores["precision"], scores["recall"], interval)

    def __str__(self) -> str:
        rows = [["field", "values", "precision", "recall", "F1", "95% interval"]]
        for name, own in (*self.fields.items(), ("all", self.overall)):
            figures = (f"{value:.0f}" for value in (own.values, own.precision, own.recall, own.f1[0]))
            rows.append([name, *figures, "{:.0f} to {:.0f}".format(*own.f1[1:])])
        wanting = ", ".join(name for name, own in self.fields.items() if own.needs_rows)
        advice = f"These fields need more rows: {wanting}." if wanting else "Every field has enough rows."
        return f"Scores on {len(self.trial.examples)} rows, each left out of its own fit:\n{table(rows)}\n{advice}"
