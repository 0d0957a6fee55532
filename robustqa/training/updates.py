"""The two ways to get one update's gradient: from a plain batch, or from episodes.

What a step draws depends on the seed and the step's number alone, so a resumed run needs no sampler state.
"""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from robustqa.meta.episodes import class_balanced, draw_episode, split_by_group
from robustqa.meta.features import Features, pool
from robustqa.meta.inner_loop import backward_episode
from robustqa.meta.learner import Learner
from robustqa.training.settings import Recipe

Tasks = Mapping[str | None, Features[Any]]


class Update(Protocol):
    rows_per_step: int
    trained_heads: dict[str | None, Tensor]

    def steps_for(self, epochs: int) -> int: ...

    def backward(self, step: int) -> float:
        """Accumulate this process's share of the gradient of a step, counted from 0; return its share of the loss."""

    def current_heads(self) -> Mapping[str | None, Tensor]: ...


def as_tasks(datasets: Mapping[str, Features[Any]], mode: str) -> Tasks:
    """Each dataset under its name in multi mode, else all of them pooled under None."""
    if mode == "multi":
        return dict(datasets.items())
    return {None: pool(list(datasets.values()))}


def _seed_dropout(*place: int) -> None:
    torch.manual_seed(int(np.random.default_rng(place).integers(2**62)))


def head_support(features: Features[Any], recipe: Recipe) -> list[Any]:
    """The rows that a head is made from. A smaller `head_examples` gives the first of the same rows."""
    count = recipe.head_examples or len(features)
    return features.rows(class_balanced(features.classes, count, np.random.default_rng(recipe.seed)))


@torch.no_grad()
def generate_heads(learner: Learner, tasks: Tasks, recipe: Recipe) -> dict[str | None, Tensor]:
    learner.eval()
    heads = {}
    for name, features in tasks.items():
        heads[name] = learner.generate_head(head_support(features, recipe))
    return heads


class BatchUpdate:
    """Shuffled batches of all the tasks together. Generated heads are written once and then trained."""

    def __init__(self, learner: Learner, tasks: Tasks, recipe: Recipe) -> None:
        self._learner, self._seed = learner, recipe.seed
        self._names = list(tasks)
        self._pooled = pool(list(tasks.values()))
        self._task_of_row = np.repeat(np.arange(len(tasks)), [len(features) for features in tasks.values()])
        self.rows_per_step = recipe.batch_size
        heads: dict[str | None, Tensor]
        if recipe.mode == "baseline":
            heads = {name: head for name, head in learner.heads.items() if name is None}
        else:
            heads = generate_heads(learner, tasks, recipe)
        self.trained_heads: dict[str | None, Tensor] = {
            name: head.detach().clone().requires_grad_() for name, head in heads.items()
        }

    def steps_for(self, epochs: int) -> int:
        return epochs * math.ceil(len(self._pooled) / self.rows_per_step)

    def backward(self, step: int) -> float:
        epoch, position = divmod(step, self.steps_for(1))
        order = np.random.default_rng([self._seed, epoch]).permutation(len(self._pooled))
        batch = order[position * self.rows_per_step :][: self.rows_per_step]
        learner, team = self._learner, self._learner.encoder.hardware.team
        # A loss that compares rows needs them together, so then the leader takes the whole batch.
        own = batch[: len(batch) * team.leads] if learner.hooks.couples_rows else batch[team.rank :: team.size]
        _seed_dropout(self._seed, step, 1 + team.rank)
        total = 0.0
        for task, name in enumerate(self._names):
            rows = self._pooled.rows(own[self._task_of_row[own] == task])
            for share in learner.loss_shares(rows, partial(learner, head=self.trained_heads.get(name))):
                loss = share / len(batch)
                loss.backward()
                total += loss.item()
        return total

    def current_heads(self) -> Mapping[str | None, Tensor]:
        return {name: head.detach() for name, head in self.trained_heads.items()}


class EpisodeUpdate:
    def __init__(self, learner: Learner, tasks: Tasks, recipe: Recipe) -> None:
        self._learner, self._tasks, self._recipe = learner, tasks, recipe
        self.rows_per_step = recipe.tasks_per_update * (recipe.inner_steps + 2) * recipe.batch_size
        self.trained_heads: dict[str | None, Tensor] = {}

    def steps_for(self, epochs: int) -> int:
        return math.ceil(epochs * sum(map(len, self._tasks.values())) / self.rows_per_step)

    def backward(self, step: int) -> float:
        recipe, learner = self._recipe, self._learner
        rng = np.random.default_rng([recipe.seed, step])
        episodes = [
            draw_episode(*split_by_group(task, rng), recipe.batch_size, recipe.inner_steps, rng)
            for task in learner.hooks.draw_tasks(self._tasks, recipe.tasks_per_update, rng)
        ]
        total = 0.0
        for number in learner.encoder.hardware.team.share(range(len(episodes))):
            _seed_dropout(recipe.seed, step, 1 + number)
            total += backward_episode(learner, episodes[number], recipe.adapt_layers, 1 / len(episodes))
        return total / len(episodes)

    def current_heads(self) -> Mapping[str | None, Tensor]:
        return generate_heads(self._learner, self._tasks, self._recipe)
