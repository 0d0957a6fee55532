"""The one update loop, in any mode. Knows nothing of folders or validation."""

import math
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from robustqa.encoder.batching import Ints
from robustqa.encoder.low_rank import train_factors
from robustqa.encoder.pages import prepare_to_write
from robustqa.errors import InputError
from robustqa.meta.algorithm import backward_episodes, outer_step
from robustqa.meta.episodes import class_balanced, seed_dropout
from robustqa.meta.features import Features, Tasks, pool
from robustqa.meta.learner import WRITTEN, Learner
from robustqa.training.optimizer import build_optimizer, rate_factor
from robustqa.training.settings import Recipe

Copies = Mapping[Any, Tensor]  # by the weight itself


class Trainer:
    """Each of `tasks` gets a head. Episodes are drawn from those too, unless `finer` ones are given.

    `copies` of weights as they are now, which the caller keeps anyway, spare it making its own to mix with.
    """

    def __init__(
        self,
        learner: Learner,
        datasets: Mapping[str, Features[Any]],
        recipe: Recipe,
        finer: Tasks | None = None,
        copies: Copies | None = None,
    ) -> None:
        self.learner, self.recipe, self.tasks = learner, recipe, as_tasks(datasets, recipe)
        self.episode_tasks = finer or self.tasks
        self.mixes = recipe.mix < 1 and learner.has_output_layer
        self._equip()
        self._trained: dict[str | None, Tensor] = {}  # weights that are written once, and then trained on batches
        if recipe.episodic:
            self.rows_per_step = recipe.tasks_per_update * (recipe.inner_steps + 2) * recipe.batch_size
            steps = math.ceil(recipe.num_epochs * sum(map(len, self.tasks.values())) / self.rows_per_step)
        else:
            written = learner.written if recipe.mode == "baseline" else self._write_all()
            self._trained = {name: written[name].clone().requires_grad_() for name in self.tasks if name in written}
            self._batches = Batches(learner, self.tasks, self._trained, recipe)
            self.rows_per_step, steps = recipe.batch_size, recipe.num_epochs * self._batches.per_epoch
        self.optimizer = build_optimizer(learner, self._trained.values(), recipe)
        prepare_to_write(self.trained_weights())
        kept = copies or {}
        self._start = [
            kept[own] if own in kept else own.detach().clone() for own in self.trained_weights() if self.mixes
        ]
        self._share = 1.0
        self.steps_done, self.total_steps = 0, max(steps, recipe.min_steps)
        if recipe.max_steps is not None:
            self.total_steps = recipe.max_steps
        elif recipe.max_examples is not None:
            self.total_steps = min(self.total_steps, math.ceil(recipe.max_examples / self.rows_per_step))

    def steps(self, deadline: float = math.inf) -> Iterator[float]:
        """Each remaining update's loss. The schedule shrinks so as to end by `deadline`, a `time.monotonic()` value."""
        planned, started = self.total_steps, time.monotonic()
        while self.steps_done < self.total_steps and time.monotonic() < deadline:
            loss = self.step()
            affordable = self.steps_done * max(1, (deadline - started) / max(time.monotonic() - started, 1e-9))
            self.total_steps = int(min(planned, affordable))
            if self.steps_done >= self.total_steps:
                self.keep(self.recipe.mix)
            yield loss
        self.keep(self.recipe.mix)  # the deadline may have passed between two steps

    @torch.no_grad()
    def keep(self, share: float) -> None:
        """Move to `share` of the way from the starting weights to the trained ones (Wortsman et al. 2022)."""
        for start, weight in zip(self._start, self.trained_weights(), strict=False):
            weight.lerp_(start, 1 - share / self._share)
        self._share = share

    def step(self) -> float:
        """Make one update and return its training loss."""
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak_lr"] * rate_factor(self.steps_done, self.total_steps)
        try:
            with self.learner.encoder.dropping(self.recipe.dropout):
                loss = outer_step(self.learner, self.optimizer, self.backward)
        except FloatingPointError as error:
            raise InputError(f"step {self.steps_done + 1}: {error}; try a lower --lr") from None
        self.steps_done += 1
        return loss

    def backward(self) -> float:
        recipe, step = self.recipe, self.steps_done
        if recipe.episodic:
            return backward_episodes(self.learner, self.episode_tasks, recipe, recipe.batch_size, (recipe.seed, step))
        return self._batches.backward(step)

    def refresh_heads(self) -> None:
        """Make the learner ready to predict or be saved."""
        self.learner.set_written(self._write_all() if self.recipe.episodic else self._trained)

    def trained_weights(self) -> list[Tensor]:
        return [weight for group in self.optimizer.param_groups for weight in group["params"]]

    @torch.no_grad()
    def _write_all(self) -> dict[str | None, Tensor]:
        return {name: self.learner.eval().write(head_support(task, self.recipe)) for name, task in self.tasks.items()}

    def _equip(self) -> None:
        """Give the learner the parts that the recipe needs. Parts that it already has are kept."""
        learner, recipe = self.learner, self.recipe
        equip_head(learner, recipe)
        if recipe.inner_lr is not None:
            learner.step_sizes.reset(recipe.inner_lr)
        layers = recipe.train_layers
        if recipe.by_sgd and recipe.adapt_layers is not None:  # with no outer step, what is not adapted never changes
            layers = recipe.adapt_layers if layers is None else min(layers, recipe.adapt_layers)
        encoder = learner.to(learner.device).encoder
        encoder.train_only(len(encoder.layers) if recipe.rank and layers is None else layers)
        if recipe.rank:
            train_factors(encoder.layers[encoder.frozen_layers :], recipe.rank)
        if not learner.has_output_layer:
            layer = learner.add_plain_head()
            learner.task.start_plain_head(layer, lambda: learner.encode(head_support(self.tasks[None], recipe)))


def equip_head(learner: Learner, recipe: Recipe) -> None:
    check_fit(learner, recipe)
    torch.manual_seed(recipe.seed)
    if recipe.mode != "baseline" and (not learner.head.generates or recipe.head not in (None, learner.head.name)):
        learner.add_generator(recipe)
    learner.head.configure(recipe)


def check_fit(learner: Learner, recipe: Recipe) -> None:
    """Refuse a recipe that contradicts the checkpoint."""
    if recipe.mode == "baseline" and recipe.head not in (None, learner.head.name):
        raise InputError(f"--head {recipe.head}: not with --mode baseline, which writes no head")
    depth = learner.head.saved_settings().get("projection_layers")
    if depth and recipe.projection_layers not in (None, depth):
        raise InputError(f"--projection-layers (or --preset large): the checkpoint has {depth} layers there")


def as_tasks(datasets: Mapping[str, Features[Any]], recipe: Recipe) -> Tasks:
    """Each dataset under its name where it has its own head, else all of them pooled under None."""
    return dict(datasets.items()) if recipe.by_dataset else {None: pool(list(datasets.values()))}


def head_support(features: Features[Any], recipe: Recipe) -> list[Any]:
    """The rows that a head is made from. A smaller `head_examples` gives the first of the same rows."""
    count = recipe.head_examples or len(features)
    return features.rows(class_balanced(features.classes, count, np.random.default_rng(recipe.seed)))


class Batches:
    """Shuffled batches of all the tasks together, each row through its own task's written weights.

    As with episodes, what a step draws depends on the seed and its number alone, so resuming needs no sampler state.
    """

    def __init__(self, learner: Learner, tasks: Tasks, written: Mapping[str | None, Tensor], recipe: Recipe) -> None:
        self._learner, self._seed, self._size = learner, recipe.seed, recipe.batch_size
        self._weights = [{WRITTEN: written[name]} if name in written else {} for name in tasks]
        self._pooled = pool(list(tasks.values()))
        self._task_of_row = np.repeat(np.arange(len(tasks)), [len(features) for features in tasks.values()])
        self._order: dict[int, Ints] = {}
        self.per_epoch = math.ceil(len(self._pooled) / self._size)

    def backward(self, step: int) -> float:
        epoch, position = divmod(step, self.per_epoch)
        if epoch not in self._order:
            self._order = {epoch: np.random.default_rng([self._seed, epoch]).permutation(len(self._pooled))}
        batch = self._order[epoch][position * self._size :][: self._size]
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
