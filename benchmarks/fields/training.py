"""Meta-train the encoder for fields, or train its control. Both resume. Other flags go to `robustqa train`."""

import argparse
import json
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from benchmarks.controls import Control, train_or_resume
from benchmarks.fields.data import write_folders
from benchmarks.fields.made.drawing import Drawing, MadeDomain
from benchmarks.fields.varied import varied_episode
from robustqa.meta.features import Features
from robustqa.tasks.fields import episodes
from robustqa.tasks.fields.episodes import draw_texts
from robustqa.tasks.fields.task import FieldsTask

_FIRST_ROWS = 16  # few, so that a made domain's tagger has something left to learn


class FieldsControl(Control):
    def rows_of_episode(self, task: Features[Any], rng: np.random.Generator) -> Sequence[Any]:
        """With all their fields: a domain's tagger cannot know which ones an episode leaves out."""
        fields: Any = self.learner.task
        support, query = draw_texts(task, self.recipe.batch_size, fields.options.joined_share, rng)
        return fields.rows_of([*support, *query])

    @cached_property
    def _made(self) -> dict[str, torch.optim.Adam]:
        """For each made domain that has been drawn, the optimiser of its tagger. A resumed run fits them anew."""
        return {}

    def head_of(self, drawn: Features[Any]) -> Tensor:
        if not isinstance(drawn, MadeDomain):
            return super().head_of(drawn)
        if drawn.name not in self._made:
            with torch.no_grad():
                head = self.learner.eval().write(drawn.rows(range(min(len(drawn), _FIRST_ROWS))))
            self.learner.train()
            self._made[drawn.name] = torch.optim.Adam([head.requires_grad_()], self.recipe.head_lr)
        optimizer = self._made[drawn.name]
        optimizer.step()  # on the gradient of its last turn
        optimizer.zero_grad()
        return optimizer.param_groups[0]["params"][0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="of the run; one that begins with 'control' is the control")
    parser.add_argument("--data-dir", type=Path, default=Path("datasets/fields"))
    parser.add_argument("--save-dir", type=Path, default=Path("save/fields"))
    parser.add_argument("--varied", action="store_true", help="add relations, and change some fields")
    parser.add_argument(
        "--made", type=json.loads, help='the share of episodes on each kind of made domain, as {"forms": 0.1}'
    )
    parser.add_argument("--queries", type=int, default=1, help="times as many query texts, which cost a GPU little")
    options, others = parser.parse_known_args()
    folder = options.save_dir / "varied" if options.varied else options.save_dir
    if not (folder / "fields_train").exists():
        write_folders(options.data_dir, folder, options.varied)
    flags = ["--task", "fields", "--data-dir", folder, *others]
    with ExitStack() as patches:
        sizes = {name: options.queries * getattr(episodes, name) for name in ("QUERY_ROWS", "QUERY_TOKENS")}
        patches.enter_context(patch.multiple(episodes, **sizes))
        if options.varied:
            patches.enter_context(patch.object(FieldsTask, "episode", varied_episode))
        if options.made:
            draw = Drawing(folder / "made", options.made).draw
            patches.enter_context(
                patch.object(
                    FieldsTask,
                    "draw_tasks",
                    lambda task, real, count, rng: [draw(task, real, rng) for _ in range(count)],
                )
            )
        raise SystemExit(train_or_resume(options.name, options.save_dir, flags, FieldsControl))


if __name__ == "__main__":
    main()
