"""Meta-train the encoder for fields, or train its control. Both resume. Other flags go to `robustqa train`."""

import argparse
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.fields.data import write_folders
from robustqa.cli.main import main as robustqa
from robustqa.meta.episodes import seed_dropout
from robustqa.meta.learner import WRITTEN
from robustqa.tasks.fields.episodes import draw_texts
from robustqa.training.trainer import Trainer


class Control(Trainer):
    """The very texts of each episode, support and query alike, through an ordinary tagger for each domain."""

    def backward(self) -> float:
        task: Any = self.learner.task
        rng = np.random.default_rng(seed := (self.recipe.seed, self.steps_done))
        (drawn,) = task.draw_tasks(self.tasks, 1, rng)
        support, query = draw_texts(drawn, self.recipe.batch_size, task.options.joined_share, rng)
        rows, total = task.rows_of([*support, *query]), 0.0
        seed_dropout(*seed, 1)
        for loss in self.learner.loss_shares(rows, {WRITTEN: self._trained[query[0].domain]}):
            (loss / len(rows)).backward()
            total += loss.item() / len(rows)
        return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="of the run; one that begins with 'control' is the control")
    parser.add_argument("--data-dir", type=Path, default=Path("datasets/fields"))
    parser.add_argument("--save-dir", type=Path, default=Path("save/fields"))
    options, others = parser.parse_known_args()
    run, control = options.save_dir / f"{options.name}-01", options.name.startswith("control")
    flags = ["--resume", run]
    if not run.exists():
        if not (options.save_dir / "fields_train").exists():
            write_folders(options.data_dir, options.save_dir)
        flags = ["--task", "fields", "--data-dir", options.save_dir, "--save-dir", options.save_dir, "--keep", "last"]
        # The control's taggers start from a ridge fit, and its head's rate is their rate.
        own = ["--update", "adamw", "--head-lr", 1e-3] if control else ["--head-examples", 8]
        flags += ["--run-name", options.name, "--only-changes", *own, *others]
    with patch("robustqa.training.adapting.fitting.Trainer", Control if control else Trainer):
        raise SystemExit(robustqa(["train", *map(str, flags)]))


if __name__ == "__main__":
    main()
