"""From examples to a trainer, fitting with no run folder, and putting a learner back as it was."""

import copy
import logging
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from robustqa.data import Datasets, Example
from robustqa.encoder.batching import Row
from robustqa.encoder.low_rank import fold_factors
from robustqa.encoder.pages import prepare_to_write
from robustqa.errors import InputError
from robustqa.meta.features import NO_CLASS, Features, divide, pool
from robustqa.meta.inference import StartingOutputs
from robustqa.meta.learner import Learner
from robustqa.meta.task import MOST_TRIED, RowsAndLogits
from robustqa.training.settings import Recipe
from robustqa.training.trainer import Copies, Trainer, head_support

log = logging.getLogger(__name__)

_ROWS_AT_ONCE = 16


def start_training(
    learner: Learner,
    datasets: Datasets[Example],
    recipe: Recipe,
    cache: str = "off",
    deadline: float = math.inf,
    start: StartingOutputs | None = None,
    copies: Copies | None = None,
) -> Trainer:
    """All that comes before the first update. `deadline` is a `time.monotonic()` value."""
    pooled, start = [example for examples in datasets.values() for example in examples], start or StartingOutputs()
    learner.prepare_for(pooled, generated=recipe.mode != "baseline")
    features = {name: _trainable(name, own, learner.task.features(own, cache)) for name, own in datasets.items()}
    learner.encoder.train_only(recipe.train_layers)  # so that the passes below fill the frozen layers' cache

    def try_model(wanted: Sequence[Example]) -> tuple[Sequence[Example], Sequence[RowsAndLogits]]:
        drawn = random.Random(recipe.seed).sample(wanted, min(len(wanted), MOST_TRIED))
        outputs = start.within(learner, drawn, (deadline - time.monotonic()) / 4)
        return drawn[: len(outputs)], outputs

    if learner.has_output_layer:
        learner.task.fit_before_training(pooled, try_model, recipe.max_steps != 0)
    features = {name: learner.task.to_train_on(features[name], start.logits(own)) for name, own in datasets.items()}
    if deadline < math.inf and (recipe.mode != "baseline" or not learner.has_output_layer):
        rows = head_support(pool(list(features.values())), recipe)
        recipe = recipe.model_copy(update={"head_examples": _affordable_rows(learner, rows, deadline)})
    finer: dict[str | None, Features[Any]] = {}
    for name, own in datasets.items() if recipe.mode == "fine" and recipe.episodic else ():
        finer.update(divide(name, features[name], learner.task.kinds(own)).items())
    return Trainer(learner, features, recipe, finer, copies)


@contextmanager
def fitted(
    learner: Learner,
    name: str,
    examples: Sequence[Example],
    recipe: Recipe,
    deadline: float = math.inf,
    after_step: Callable[[Trainer, float], None] = lambda trainer, loss: None,
    start: StartingOutputs | None = None,
    copies: Copies | None = None,
) -> Iterator[Trainer]:
    """Gives the trainer after its last step, without its gradients and moments: scoring must not add to that peak."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        trainer = start_training(learner, {name: examples}, recipe, deadline=deadline, start=start, copies=copies)
        try:
            for loss in trainer.steps(deadline):
                after_step(trainer, loss)
            trainer.optimizer.state.clear()
            trainer.optimizer.zero_grad()
            yield trainer
        finally:
            trainer.refresh_heads()
            learner.zero_grad()
            fold_factors(learner.encoder)


def fit(learner: Learner, name: str, examples: Sequence[Example], recipe: Recipe, *more: Any, **named: Any) -> int:
    """As `fitted`. Returns the steps made."""
    with fitted(learner, name, examples, recipe, *more, **named) as trainer:
        return trainer.steps_done


@contextmanager
def restored_after(learner: Learner, train_layers: int | None) -> Iterator[Copies]:
    """Undo any fit that trains no more than `train_layers`. The frozen layers' cached outputs stay good.

    Gives the copies that it restores from, for the first fit to share.
    """
    lowest = learner.encoder.lowest_of(train_layers)
    weights = {own: own.detach().clone() for _, own, depth in learner.encoder.parameter_depths() if depth >= lowest}
    task, outputs = copy.copy(learner.task), copy.deepcopy((learner.head, learner.step_sizes, learner.written))
    try:
        yield weights
    finally:
        learner.task = task
        learner.head, learner.step_sizes, learner.written = outputs
        prepare_to_write(weights)
        for weight, value in weights.items():
            weight.detach().copy_(value)


def _trainable(name: str, examples: Sequence[Example], features: Features[Any]) -> Features[Any]:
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


def _affordable_rows(learner: Learner, rows: Sequence[Row], deadline: float) -> int:
    """How many rows a head can be made from: as many as are encoded in a third of the time."""
    count, ends = 0, time.monotonic() + (deadline - time.monotonic()) / 3
    while count < len(rows) and (not count or time.monotonic() < ends):
        count += len(learner.encode(rows[count : count + _ROWS_AT_ONCE])[1])
    return count
