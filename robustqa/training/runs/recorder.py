"""What a run writes as it goes: its history, for machines and for TensorBoard, and its summary."""

import html
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

from torch.utils.tensorboard import SummaryWriter

from robustqa.data import Datasets, Example
from robustqa.meta.task import Task
from robustqa.training.evaluation import Predictions
from robustqa.training.runs.folder import RunFolder
from robustqa.training.runs.records import Credit, Mistake, Progress, Scores, Summary

MISTAKES_KEPT = 20


class Recorder:
    """Forgets any steps from `first_new_step` on. One that is not `active` writes nothing."""

    def __init__(self, folder: RunFolder, first_new_step: int = 0, active: bool = True) -> None:
        self._board = None
        if active:
            self._metrics = folder.metrics()
            self._metrics.keep_first(sum(line["step"] < first_new_step for line in self._metrics.entries))
            self._board = SummaryWriter(str(folder.path), purge_step=first_new_step or None)

    def scalars(self, step: int, seconds: float, metrics: Mapping[str, float]) -> None:
        if self._board:
            self._metrics.add({"step": step, "seconds": round(seconds, 2), **metrics})
            for tag, value in metrics.items():
                self._board.add_scalar(tag, value, step)

    def text(self, step: int, tag: str, text: str) -> None:
        if self._board:
            # TensorBoard renders Markdown and HTML, except inside <pre>.
            self._board.add_text(tag, f"<pre>{html.escape(text)}</pre>", step)

    def close(self) -> None:
        if self._board:
            with suppress(OSError):  # a full disk has been reported already, by a write that matters more
                self._board.close()


def as_metrics(scores: Scores) -> dict[str, float]:
    sections = {"val": scores.pooled, "val_macro": scores.macro}
    sections |= {f"val/{name}": values for name, values in scores.datasets.items()}
    return {f"{section}/{metric}": value for section, values in sections.items() for metric, value in values.items()}


def summarise(task: Task, progress: Progress, validation: Datasets[Example], predictions: Predictions) -> Summary:
    credits, mistakes = [], []
    confusion: dict[str, dict[str, Counter[str]]] = {}
    for name, dataset in validation.items():
        for example, prediction in zip(dataset, predictions[name], strict=True):
            credit = task.credit(example, prediction)
            credits.append(Credit(dataset=name, id=example.id, group=example.group, credit=credit))
            case = task.explain(example, prediction)
            if case and case.categorical:
                confusion.setdefault(name, {}).setdefault(case.gold, Counter())[case.predicted] += 1
            if case and credit < 100:
                mistake = Mistake(**case.model_dump(), dataset=name, id=example.id, credit=credit)
                mistakes.append((credit, -getattr(prediction, "score", 0), mistake))  # the most confident first
    return Summary(
        **progress.model_dump(exclude={"step"}),
        selection_metric=task.selection_metric,
        credits=credits,
        mistakes=[mistake for *_, mistake in sorted(mistakes, key=lambda entry: entry[:2])[:MISTAKES_KEPT]],
        confusion=confusion,
    )
