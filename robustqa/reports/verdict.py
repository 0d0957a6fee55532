"""Whether adapting helped, in words and with an interval."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from robustqa.meta.task import Task
from robustqa.reports.intervals import Interval, mean_with_interval
from robustqa.reports.tables import table
from robustqa.training.adapting.holdout import Trial
from robustqa.training.evaluation import score
from robustqa.training.runs.records import Scores


@dataclass(frozen=True)
class Verdict:
    """`before`, `after` and `gain` are the held-out `metric`, each as its mean and the ends of its 95% interval."""

    metric: str
    before: Interval
    after: Interval
    gain: Interval
    scores: tuple[Scores, Scores]
    trial: Trial = field(repr=False)

    @classmethod
    def of(cls, task: Task, name: str, trial: Trial) -> Self:
        old, new = (np.array(list(map(task.credit, trial.examples, side))) for side in (trial.before, trial.after))
        groups = [example.group for example in trial.examples]
        before, after, gain = (mean_with_interval(values.tolist(), groups) for values in (old, new, new - old))
        first, last = (score(task, {name: trial.examples}, {name: side}) for side in (trial.before, trial.after))
        return cls(task.selection_metric, before, after, gain, (first, last), trial)

    @property
    def keeps_start(self) -> bool:
        return self.trial.guess is None and self.gain[0] <= 0

    def __str__(self) -> str:
        trial, (gain, low, high) = self.trial, self.gain
        rows = [["", *self.scores[0].pooled, f"{self.metric}, 95% interval"]]
        titles = f"before ({trial.guess})" if trial.guess else "before", "after"
        for title, scores, ends in zip(titles, self.scores, (self.before[1:], self.after[1:]), strict=True):
            values = (f"{value:.1f}" for value in scores.pooled.values())
            rows.append([title, *values, "{:.1f} to {:.1f}".format(*ends)])
        how = f"by {len(trial.steps)}-fold cross-validation" if len(trial.steps) > 1 else "held out from training"
        if self.keeps_start:
            conclusion = "Adapting did not help, so the starting model is kept."
        elif gain <= 0:
            conclusion = "Adapting did not help, but the starting model cannot predict these labels."
        else:
            conclusion = "Adapting helped." if low > 0 else "That gain may be chance."
        if trial.mix and not self.keeps_start:
            conclusion += f" The model keeps {trial.mix:.0%} of training's change."
        return (
            f"Scores on {len(trial.examples)} examples, {how}:\n{table(rows)}\n"
            f"{self.metric} changes by {gain:+.1f} (95% interval {low:+.1f} to {high:+.1f}). {conclusion}"
        )
