"""Whether adapting to one small dataset helps: scores before and after, on examples that were not trained on."""

import copy
import logging
import math
import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from robustqa.data import Example
from robustqa.meta.inference import StartingOutputs, outputs_within
from robustqa.meta.learner import Learner
from robustqa.meta.task import Prediction, RowsAndLogits, Task
from robustqa.training.adapting.amount import best_share, shares_to_try
from robustqa.training.adapting.fitting import fitted, restored_after
from robustqa.training.evaluation import cross_fitted
from robustqa.training.settings import Recipe

log = logging.getLogger(__name__)

E = TypeVar("E", bound=Example)
CROSS_VALIDATE_BELOW, FOLDS, MOST_HELD_OUT = 200, 3, 500
# Shares of a time budget: to score the starting model, and to be left for the final fit.
_SCORING_SHARE, _FINAL_SHARE = 0.15, 0.35
# Each further share is another pass over all the folds, which on long passages can cost as much as a fit.
_MOST_TOKENS_FOR_SHARES = 25_000


@dataclass
class Trial:
    """Each list is in the order of `examples`. `guess` names what `before` is, if not the starting model's."""

    guess: str | None
    examples: list[Example] = field(default_factory=list)
    before: list[Prediction] = field(default_factory=list)
    after: list[Prediction] = field(default_factory=list)
    before_outputs: list[RowsAndLogits] = field(default_factory=list)
    after_outputs: list[RowsAndLogits] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)  # of each fold
    mix: float | None = None  # the share of training's change to keep, where several were tried


def try_adapting(
    learner: Learner,
    name: str,
    examples: Sequence[Example],
    recipe: Recipe,
    deadline: float = math.inf,
    start: StartingOutputs | None = None,
) -> Trial | None:
    """Leaves the learner as it was. None if nothing can be held out."""
    count = FOLDS if len(examples) < CROSS_VALIDATE_BELOW else max(5, len(examples) // MOST_HELD_OUT)
    folds = deal_folds(examples, count, recipe.seed)[: FOLDS if count == FOLDS else 1]
    if not folds:
        return None
    budget, guess = deadline - time.monotonic(), learner.task.guess(examples, learner.has_output_layer)
    trials_end = time.monotonic() + (1 - _FINAL_SHARE) * budget
    learner.encoder.train_only(recipe.train_layers)  # so that scoring fills the cache that training reads
    trial, tasks, start = Trial(guess[0] if guess else None), [], start or StartingOutputs()
    chooses = recipe.mix < 1 and recipe.max_steps != 0 and not guess and budget == math.inf
    chooses = chooses and (count > FOLDS or _tokens(learner.task, examples) <= _MOST_TOKENS_FOR_SHARES)
    after: dict[float, list[RowsAndLogits]] = {
        own: [] for own in (shares_to_try(recipe.mix) if chooses else [recipe.mix])
    }
    for number, fold in enumerate(folds):
        training, held_out = split(examples, fold)
        allowance = _SCORING_SHARE * budget / len(folds)
        if not guess:
            trial.before_outputs += (outputs := start.within(learner, held_out, allowance))
            held_out, allowance = held_out[: len(outputs)], start.seconds_each * len(outputs)
        log.info("Trial %d of %d: training on %d, holding out %d", number + 1, len(folds), len(training), len(held_out))
        now, first = time.monotonic(), len(trial.examples)
        fit_ends = now + (trials_end - now) / (len(folds) - number) - allowance if budget < math.inf else math.inf
        with restored_after(learner, recipe.train_layers) as copies:
            with fitted(learner, name, training, recipe, fit_ends, start=start, copies=copies) as trainer:
                trial.steps.append(trainer.steps_done)
                for share, found in after.items():
                    trainer.keep(share)
                    trainer.refresh_heads()
                    found += (outputs := outputs_within(learner, held_out, allowance if guess else math.inf))
            del trainer, copies  # they hold the starting weights, which the next fit copies again
            tasks.append((learner.task, slice(first, first + len(outputs))))
        trial.examples += held_out[: len(outputs)]
        if guess:
            trial.before += [(learner.task.guess(training, False) or guess)[1]] * len(outputs)
        if time.monotonic() > trials_end:
            break
    trial.before = trial.before or cross_fitted(copy.copy(learner.task), trial.examples, trial.before_outputs)
    _settle(trial, tasks, after)
    return trial


def _tokens(task: Task, examples: Sequence[Example]) -> int:
    features = task.features(examples)
    return sum(map(len, features.rows(range(len(features)))))


def _settle(trial: Trial, tasks: Sequence[tuple[Task, slice]], after: Mapping[float, list[RowsAndLogits]]) -> None:
    """Each fold is decoded by its own task, which has not learned from it, at the share that the other folds choose."""
    decoded = {
        share: [found for task, own in tasks for found in _decoded(task, trial.examples, outputs, own)]
        for share, outputs in after.items()
    }
    credits = {share: list(map(tasks[0][0].credit, trial.examples, found)) for share, found in decoded.items()}
    for _, own in tasks:
        trial.after += decoded[best_share({at: each[: own.start] + each[own.stop :] for at, each in credits.items()})][
            own
        ]
    trial.after_outputs = after[share := best_share(credits)]
    trial.mix = share if len(after) > 1 else None


def _decoded(task: Task, examples: list[Example], outputs: list[RowsAndLogits], own: slice) -> list[Prediction]:
    """One fold's predictions. A fold is too small to fit a decision rule on, so that takes all the examples."""
    if task.needs_calibration(examples):
        return cross_fitted(task, examples, outputs)[own]
    return cross_fitted(task, examples[own], outputs[own])


def deal_folds(examples: Sequence[Example], count: int, seed: int) -> list[set[int]]:
    """Up to `count` sets of groups. Whichever is held out, every stratum is still trained on."""
    strata: dict[int, set[str]] = {}
    for example in examples:
        strata.setdefault(example.group, set()).add(example.stratum)
    members: dict[str, list[int]] = {}
    for group, (stratum, *others) in sorted(strata.items()):
        if not others:
            members.setdefault(stratum, []).append(group)
    rng = random.Random(seed)
    dealt = [group for _, own in sorted(members.items()) if len(own) > 1 for group in rng.sample(own, len(own))]
    return [set(dealt[first::count]) for first in range(min(count, len(dealt)))]


def split(examples: Sequence[E], fold: set[int]) -> tuple[list[E], list[E]]:
    """The training and the held-out examples."""
    return [each for each in examples if each.group not in fold], [each for each in examples if each.group in fold]
