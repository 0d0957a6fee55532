"""What a task may change in the core, beyond the `Task` protocol. A task inherits from `Hooks` to change any of it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor, nn

from robustqa.data.cases import Case
from robustqa.meta.episodes import draw_tasks
from robustqa.meta.features import Features
from robustqa.meta.task import Prediction, Task

# One example's rows, and their logits.
RowsAndLogits = tuple[Sequence[Any], Sequence[Tensor]]


class Hooks:
    @property
    def couples_rows(self) -> bool:
        """Whether a row's loss depends on the rest of its batch, which then cannot be taken in parts."""
        return False

    def adopt(self, examples: Sequence[Any], generated: bool) -> bool:
        """Take on the outputs that these training examples need. True if the model's old output layers must go."""
        return False

    def to_study(self, examples: Sequence[Any]) -> Sequence[Any]:
        """The training examples whose outputs `study` wants."""
        return []

    def study(self, examples: Sequence[Any], outputs: Sequence[RowsAndLogits], trains_after: bool) -> None:
        """Learn from how the model does on examples that it has not yet been trained on."""

    def exportable(self) -> Task | None:
        """This task without its re-ranking, which no export can hold. None if it has none."""
        return None

    def can_predict(self, examples: Sequence[Any]) -> bool:
        """Whether the present output layers could get these examples right."""
        return True

    def guess(self, training: Sequence[Any]) -> Prediction | None:
        """What to predict with no model, as the reference for one that starts without an output layer."""
        return None

    def stratum(self, example: Any) -> str:
        """Held-out folds get an equal share of each stratum."""
        return ""

    def start_plain_head(self, layer: nn.Linear, encode: Callable[[], tuple[Tensor, Sequence[Any]]]) -> None:
        """Set a new plain layer's first weights. `encode` gives the training rows' vectors, and those rows."""

    def draw_tasks(
        self, datasets: Mapping[str | None, Features[Any]], count: int, rng: np.random.Generator
    ) -> list[Features[Any]]:
        """The task of each episode of one update."""
        tasks = list(datasets.values())
        return [tasks[index] for index in draw_tasks([len(task) for task in tasks], count, rng)]

    def padded_vectors(self, hidden: Tensor, mask: Tensor, types: Tensor) -> Tensor:
        """`Task.vectors` for an exported model, from [rows, length, width] and two of [rows, length]."""
        return hidden

    def needs_calibration(self, examples: Sequence[Any]) -> bool:
        return False

    def calibrate(self, examples: Sequence[Any], outputs: Sequence[RowsAndLogits]) -> None:
        """Fit the decision rule on examples that were not trained on."""

    def candidates(self, example: Any, output: RowsAndLogits, count: int) -> list[dict[str, Any]]:
        """Up to `count` predictions as JSON fields, best first."""
        raise NotImplementedError

    def explain(self, example: Any, prediction: Prediction) -> Case | None:
        return None
