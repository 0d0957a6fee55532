"""Meta-training and its control: the very texts of each episode, through an ordinary head for each dataset."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from robustqa.cli.main import main as robustqa
from robustqa.meta.episodes import seed_dropout
from robustqa.meta.features import Features
from robustqa.meta.learner import WRITTEN
from robustqa.training.trainer import Trainer

# The control's heads start from a ridge fit, and its head's rate is their rate.
_CONTROL = ["--update", "adamw", "--head-lr", 1e-3]


class Control(Trainer):
    def rows_of_episode(self, task: Features[Any], rng: np.random.Generator) -> Sequence[Any]:
        """Support and query alike."""
        episode = self.learner.task.episode(task, self.recipe.batch_size, self.recipe.inner_steps, rng)
        return [row for batch in (episode.first, *episode.steps, episode.query) for row in batch]

    def name_of(self, drawn: Features[Any]) -> str | None:
        return next(name for name, task in self.tasks.items() if task is drawn)

    def backward(self) -> float:
        rng = np.random.default_rng(seed := (self.recipe.seed, self.steps_done))
        (drawn,) = self.learner.task.draw_tasks(self.tasks, 1, rng)
        rows, total = self.rows_of_episode(drawn, rng), 0.0
        seed_dropout(*seed, 1)
        for loss in self.learner.loss_shares(rows, {WRITTEN: self._trained[self.name_of(drawn)]}):
            (loss / len(rows)).backward()
            total += loss.item() / len(rows)
        return total


def trained_by(kind: type[Trainer]) -> AbstractContextManager[Any]:
    return patch("robustqa.training.adapting.fitting.Trainer", kind)


def train_or_resume(name: str, save_dir: Path, flags: Sequence[Any], control: type[Control] = Control) -> int:
    """A run whose name begins with "control" is the control."""
    run, is_control = save_dir / f"{name}-01", name.startswith("control")
    own = _CONTROL if is_control else ["--head-examples", 8]
    new = ["--save-dir", save_dir, "--run-name", name, "--keep", "last", "--only-changes", *own, *flags]
    with trained_by(control if is_control else Trainer):
        return robustqa(["train", *map(str, ["--resume", run] if run.exists() else new)])
