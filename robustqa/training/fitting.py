"""Adapting a learner in memory, with no run folder, and putting it back as it was."""

import copy
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from robustqa.data.records import Example
from robustqa.meta.features import Features
from robustqa.meta.inference import outputs_within
from robustqa.meta.learner import Learner
from robustqa.training.settings import Recipe
from robustqa.training.trainer import Trainer, trainable
from robustqa.training.updates import head_support

_ROWS_AT_ONCE = 16
_MOST_STUDIED = 512


def fit(
    learner: Learner,
    name: str,
    examples: Sequence[Example],
    recipe: Recipe,
    deadline: float = math.inf,
    after_step: Callable[[Trainer, float], None] | None = None,
) -> int:
    """Returns the steps made. The schedule shrinks so as to end by `deadline`, a `time.monotonic()` value."""
    learner.adopt(examples, generated=recipe.mode != "baseline")
    features = trainable(name, examples, learner.task.features(examples))
    study(learner, examples, recipe, (deadline - time.monotonic()) / 4)
    if deadline < math.inf and (recipe.mode != "baseline" or not learner.has_output_layer):
        recipe = recipe.model_copy(update={"head_examples": _affordable_support(learner, features, recipe, deadline)})
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        trainer = Trainer(learner, {name: features}, recipe)
        planned, started = trainer.total_steps, time.monotonic()
        try:
            while trainer.steps_done < trainer.total_steps and time.monotonic() < deadline:
                loss = trainer.step()
                now = time.monotonic()
                affordable = trainer.steps_done * max(1, (deadline - started) / max(now - started, 1e-9))
                trainer.total_steps = int(min(planned, affordable))
                if after_step:
                    after_step(trainer, loss)
        finally:
            trainer.refresh_heads()
            learner.zero_grad()
    return trainer.steps_done


def study(learner: Learner, examples: Sequence[Example], recipe: Recipe, seconds: float = math.inf) -> None:
    """Show the task what the untrained model makes of the training examples, if it asks."""
    wanted = learner.hooks.to_study(examples)
    if wanted and learner.has_output_layer:
        learner.encoder.train_only(recipe.train_layers)  # so that this pass fills the frozen layers' cache
        drawn = random.Random(recipe.seed).sample(wanted, min(len(wanted), _MOST_STUDIED))
        outputs = outputs_within(learner, drawn, seconds)
        learner.hooks.study(drawn[: len(outputs)], outputs, trains_after=recipe.max_steps != 0)


def _affordable_support(learner: Learner, features: Features[Any], recipe: Recipe, deadline: float) -> int:
    """How many rows a head can be made from: as many as are encoded in a third of the time."""
    learner.encoder.train_only(recipe.train_layers)  # so that this pass fills the frozen layers' cache
    rows, count = head_support(features, recipe), 0
    ends = time.monotonic() + (deadline - time.monotonic()) / 3
    while count < len(rows) and (not count or time.monotonic() < ends):
        count += len(learner.encode(rows[count : count + _ROWS_AT_ONCE])[1])
    return count


@contextmanager
def restored_after(learner: Learner, train_layers: int | None) -> Iterator[None]:
    """Undo any fit that trains no more than `train_layers`. The frozen layers' cached outputs stay good."""
    lowest = learner.encoder.lowest_of(train_layers)
    weights = {held: held.detach().clone() for _, held, depth in learner.encoder.parameter_depths() if depth >= lowest}
    task, outputs = copy.copy(learner.task), copy.deepcopy((learner.plain_head, learner.leopard, learner.heads))
    try:
        yield
    finally:
        learner.task = task
        learner.plain_head, learner.leopard, learner.heads = outputs
        with torch.no_grad():
            for weight, value in weights.items():
                weight.copy_(value)
