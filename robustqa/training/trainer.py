"""One update after another, in any mode. Knows nothing of folders or validation."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from robustqa.data.folders import Datasets
from robustqa.data.records import Example
from robustqa.encoder.gradients import clear_gradients
from robustqa.errors import InputError
from robustqa.meta.features import NO_CLASS, Features
from robustqa.meta.inner_loop import MAX_GRADIENT_NORM
from robustqa.meta.learner import Learner
from robustqa.meta.task import Task
from robustqa.training.optimizer import build_optimizer, rate_factor
from robustqa.training.settings import Recipe
from robustqa.training.updates import BatchUpdate, EpisodeUpdate, Tasks, Update, as_tasks, head_support

log = logging.getLogger(__name__)


class Trainer:
    def __init__(self, learner: Learner, datasets: Mapping[str, Features[Any]], recipe: Recipe) -> None:
        self.learner, self.recipe = learner, recipe
        self.tasks = as_tasks(datasets, recipe.mode)
        _equip(learner, recipe, self.tasks)
        build: Callable[..., Update] = EpisodeUpdate if recipe.episodic else BatchUpdate
        self.update = build(learner, self.tasks, recipe)
        self.optimizer = build_optimizer(learner, self.update.trained_heads.values(), recipe)
        self.steps_done = 0
        self.total_steps = max(self.update.steps_for(recipe.num_epochs), recipe.min_steps)
        if recipe.max_steps is not None:
            self.total_steps = recipe.max_steps
        elif recipe.max_examples is not None:
            self.total_steps = min(self.total_steps, math.ceil(recipe.max_examples / self.update.rows_per_step))

    def step(self) -> float:
        """Make one update and return its training loss."""
        team = self.learner.encoder.hardware.team
        self.learner.train()
        clear_gradients(self.trained_weights())
        loss = team.total(self.update.backward(self.steps_done))
        team.add_up(weight.grad for weight in self.trained_weights() if weight.grad is not None)
        clipped = [weight for group in self.optimizer.param_groups if group["clip"] for weight in group["params"]]
        norm = torch.nn.utils.clip_grad_norm_(clipped, MAX_GRADIENT_NORM, foreach=True)
        if not math.isfinite(loss + float(norm)):
            raise InputError(f"step {self.steps_done + 1}: the loss or its gradient is not finite; try a lower --lr")
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak_lr"] * rate_factor(self.steps_done, self.total_steps)
        self.optimizer.step()
        if self.learner.leopard:
            self.learner.leopard.step_sizes.keep_in_range()
        self.steps_done += 1
        return loss

    def refresh_heads(self) -> None:
        """Make the learner ready to predict or be saved."""
        self.learner.set_heads(self.update.current_heads())

    def trained_weights(self) -> list[Tensor]:
        return [weight for group in self.optimizer.param_groups for weight in group["params"]]


def trainable(name: str, examples: Sequence[Example], features: Features[Any]) -> Features[Any]:
    """Leave out, by id, the examples whose label no row holds: they would teach that there is none."""
    usable = np.unique(features.owners[features.classes != NO_CLASS])
    if not len(usable):
        raise InputError(f"{name}: no example has a label that fits in the model's input")
    usable = np.union1d(usable, np.array(features.negatives, dtype=int))
    left_out = [examples[index].id for index in np.setdiff1d(np.arange(len(examples)), usable)]
    if left_out:
        log.warning(
            "%s: not training on %d of %d examples, whose label is not in their text or fits no window: %s",
            *(name, len(left_out), len(examples), ", ".join(left_out)),
        )
    return features.select(np.flatnonzero(np.isin(features.owners, usable)))


def trainable_datasets(task: Task, datasets: Datasets[Example], cache: str = "off") -> dict[str, Features[Any]]:
    return {name: trainable(name, examples, task.features(examples, cache)) for name, examples in datasets.items()}


def check_fit(learner: Learner, recipe: Recipe) -> None:
    """Refuse a recipe that contradicts the checkpoint."""
    depth = len(learner.leopard.projection.layers) if learner.leopard else None
    if depth and recipe.projection_layers not in (None, depth):
        raise InputError(
            f"--projection-layers {recipe.projection_layers} (or --preset large): the checkpoint has {depth}"
        )


def _equip(learner: Learner, recipe: Recipe, tasks: Tasks) -> None:
    """Give the learner the parts that the mode needs. Parts that it already has are kept."""
    check_fit(learner, recipe)
    torch.manual_seed(recipe.seed)
    if recipe.mode != "baseline" and learner.leopard is None:
        learner.add_generator(recipe.projection_layers or 2, recipe.mlp_init)
    if learner.leopard and recipe.pooling == "attention" and learner.leopard.attention is None:
        learner.add_attention()
    if learner.leopard and recipe.pooling == "mean":
        learner.leopard.attention = None
    if learner.leopard and recipe.inner_lr is not None:
        learner.leopard.step_sizes.reset(recipe.inner_lr)
    layers = recipe.train_layers
    if recipe.by_sgd and recipe.adapt_layers is not None:  # with no outer step, what is not adapted never changes
        layers = recipe.adapt_layers if layers is None else min(layers, recipe.adapt_layers)
    learner.encoder.train_only(layers)
    if not learner.has_output_layer:
        layer = learner.add_plain_head()
        learner.hooks.start_plain_head(layer, lambda: learner.encode(head_support(tasks[None], recipe)))
