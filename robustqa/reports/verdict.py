"""Whether adapting helped, in words and with an interval."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from robustqa.reports.intervals import mean_with_interval
from robustqa.reports.tables import table
from robustqa.training.scores import Scores

if TYPE_CHECKING:
    from robustqa.meta.task import Task
    from robustqa.training.holdout import Trial

Interval = tuple[float, float, float]


@dataclass(frozen=True)
class Verdict:
    metric: str
    before: Interval
    after: Interval
    gain: Interval
    folds: int
    guess: str | None  # what stands in for a starting model that cannot predict

    @classmethod
    def of(cls, task: "Task", trial: "Trial", guess: str) -> "Verdict":
        before, after = (list(map(task.credit, trial.examples, side)) for side in (trial.before, trial.after))
        gains = [new - old for old, new in zip(before, after, strict=True)]
        groups = [example.group for example in trial.examples]
        first, second, gain = (mean_with_interval(values, groups) for values in (before, after, gains))
        return cls(task.selection_metric, first, second, gain, trial.folds, None if trial.start_predicts else guess)

    @property
    def keeps_start(self) -> bool:
        return self.guess is None and self.gain[0] <= 0

    def text(self, before: Scores, after: Scores) -> str:
        rows = [["", *before.pooled, f"{self.metric}, 95% interval"]]
        for title, scores, (_, low, high) in (
            (f"before ({self.guess})" if self.guess else "before", before, self.before),
            ("after", after, self.after),
        ):
            rows.append([title, *(f"{value:.1f}" for value in scores.pooled.values()), f"{low:.1f} to {high:.1f}"])
        how = f"by {self.folds}-fold cross-validation" if self.folds > 1 else "held out from training"
        gain, low, high = self.gain
        return (
            f"Scores on {sum(before.counts.values())} examples, {how}:\n{table(rows)}\n"
            f"{self.metric} changes by {gain:+.1f} (95% interval {low:+.1f} to {high:+.1f}). {self._conclusion()}"
        )

    def _conclusion(self) -> str:
        gain, low, _ = self.gain
        if self.keeps_start:
            return "Adapting did not help, so the starting model is kept."
        kept = "The saved model is trained on all the examples."
        if gain <= 0:
            return f"Adapting did not help, but the starting model cannot predict these labels. {kept}"
        return f"Adapting helped. {kept}" if low > 0 else f"That gain may be chance. {kept}"
