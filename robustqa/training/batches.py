"""The gradient of a plain batch. What a step draws depends on the seed and its number alone, as with episodes."""

import math
from collections.abc import Mapping

import numpy as np
from torch import Tensor

from robustqa.meta.episodes import seed_dropout
from robustqa.meta.features import Tasks, pool
from robustqa.meta.learner import WRITTEN, Learner
from robustqa.training.settings import Recipe


class Batches:
    """Shuffled batches of all the tasks together, each row through its own task's written weights."""

    def __init__(self, learner: Learner, tasks: Tasks, written: Mapping[str | None, Tensor], recipe: Recipe) -> None:
        self._learner, self._seed, self._size = learner, recipe.seed, recipe.batch_size
        self._weights = [{WRITTEN: written[name]} if name in written else {} for name in tasks]
        self._pooled = pool(list(tasks.values()))
        self._task_of_row = np.repeat(np.arange(len(tasks)), [len(features) for features in tasks.values()])
        self.per_epoch = math.ceil(len(self._pooled) / self._size)

    def backward(self, step: int) -> float:
        epoch, position = divmod(step, self.per_epoch)
        order = np.random.default_rng([self._seed, epoch]).permutation(len(self._pooled))
        batch = order[position * self._size :][: self._size]
        learner, team = self._learner, self._learner.encoder.hardware.team
        # A loss that compares rows needs them together, so then the leader takes the whole batch.
        own = batch[: len(batch) * team.leads] if learner.task.couples_rows else batch[team.rank :: team.size]
        seed_dropout(self._seed, step, 1 + team.rank)
        total = 0.0
        for task, weights in enumerate(self._weights):
            for share in learner.loss_shares(self._pooled.rows(own[self._task_of_row[own] == task]), weights):
                loss = share / len(batch)
                loss.backward()
                total += loss.item()
        return total
