"""The first released form of a task, which keeps working. A new task subclasses `meta.task.Task`."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from robustqa.encoder.pooling import EveryToken
from robustqa.heads.forms import Rows
from robustqa.meta.task import RowsAndLogits, Task, TryModel


class Hooks:
    couples_rows = False
    start_plain_head, draw_tasks = Task.start_plain_head, Task.draw_tasks
    to_train_on, kinds = Task.to_train_on, Task.kinds
    needs_calibration, calibrate, explain = Task.needs_calibration, Task.calibrate, Task.explain

    def adopt(self, examples: Sequence[Any], generated: bool) -> bool:
        return False

    def to_study(self, examples: Sequence[Any]) -> Sequence[Any]:
        return []

    def study(self, examples: Sequence[Any], outputs: Sequence[RowsAndLogits], trains_after: bool) -> None: ...


class ReleasedTask(Task, Hooks, Rows, EveryToken):
    """Such a task is its own pooling and its own form. Whatever is not written here is looked up on it."""

    def __init__(self, task: Any) -> None:
        self._task, self.pooling, self.form = task, self, self

    def __getattribute__(self, name: str) -> Any:
        own = name.startswith("_") or name in {"pooling", "form", "classes", "guess", "width", *vars(ReleasedTask)}
        return super().__getattribute__(name) if own or not hasattr(self._task, name) else getattr(self._task, name)

    def targets(self, rows: Sequence[Any]) -> Tensor:
        return 2 * self._task.members(rows).T.float() - 1

    def choose_outputs(self, examples: Sequence[Any], generated: bool) -> bool:
        return self.adopt(examples, generated)

    def fit_before_training(self, examples: Sequence[Any], try_model: TryModel, trains_after: bool) -> None:
        if wanted := self.to_study(examples):
            self.study(*try_model(wanted), trains_after)
