"""Multi without meta-learning: its network and its batches, through an ordinary head for each dataset."""

import math
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from robustqa.api.recipes import resolve
from robustqa.api.runs import TrainSettings
from robustqa.training.trainer import Trainer

CONTROL = "control"


class FromAverageHead(Trainer):
    """The control has trained no generator, so each new domain's head starts as the mean of the trained heads."""

    def _write_all(self) -> dict[str | None, Tensor]:
        return dict.fromkeys(self.tasks, self.learner.written[None])


def without_episodes(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Multi's flags, for as many plain updates as it makes episodes."""
    multi = resolve(TrainSettings, flags)
    assert multi.max_examples and multi.tasks_per_update == 1
    updates = math.ceil(multi.max_examples / (multi.inner_steps + 2) / multi.batch_size)
    return {"max_steps": updates, **flags, "update": "adamw"}
