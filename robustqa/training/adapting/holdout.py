"""Whether adapting to one small dataset helps: scores before and after, on examples that were not trained on."""

import copy
import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

from robustqa.data.examples import Example
from robustqa.meta.inference import outputs_within
from robustqa.meta.learner import Learner
from robustqa.meta.task import Prediction, RowsAndLogits, Task
from robustqa.training.adapting.fitting import fit, restored_after
from robustqa.training.adapting.folds import deal_folds, split
from robustqa.training.evaluation import cross_fitted
from robustqa.training.settings import Recipe

log = logging.getLogger(__name__)

CROSS_VALIDATE_BELOW, FOLDS, MOST_HELD_OUT = 200, 3, 500
# Shares of a time budget: to score the starting model, and to be left for the final fit.
_SCORING_SHARE, _FINAL_SHARE = 0.15, 0.35


@dataclass(frozen=True)
class Trial:
    """Each list is in the order of `examples`. `guess` names what `before` is, if not the starting model's."""

    examples: list[Example]
    before: list[Prediction]
    after: list[Prediction]
    before_outputs: list[RowsAndLogits]
    after_outputs: list[RowsAndLogits]
    guess: str | None
    folds: int
    steps: int


def try_adapting(
    learner: Learner, name: str, examples: Sequence[Example], recipe: Recipe, deadline: float = math.inf
) -> Trial | None:
    """Leaves the learner as it was. None if nothing can be held out."""
    count = FOLDS if len(examples) < CROSS_VALIDATE_BELOW else max(5, len(examples) // MOST_HELD_OUT)
    folds = deal_folds(examples, count, recipe.seed)[: FOLDS if count == FOLDS else 1]
    if not folds:
        return None
    started = time.monotonic()
    budget = deadline - started
    guess = learner.task.guess(examples, learner.has_output_layer)
    learner.encoder.train_only(recipe.train_layers)  # so that scoring fills the cache that training reads
    trials_end = started + (1 - _FINAL_SHARE) * budget
    scored: list[Example] = []
    after: list[RowsAndLogits] = []
    guesses, before, steps = [], [], []
    fitted: list[tuple[Task, slice]] = []
    for number, fold in enumerate(folds):
        training, held_out = split(examples, fold)
        allowance = _SCORING_SHARE * budget / len(folds)
        if not guess:
            scoring_began = time.monotonic()
            outputs = outputs_within(learner, held_out, allowance)
            held_out, allowance = held_out[: len(outputs)], time.monotonic() - scoring_began
            before += outputs
        log.info("Trial %d of %d: training on %d, holding out %d", number + 1, len(folds), len(training), len(held_out))
        now = time.monotonic()
        fit_ends = now + (trials_end - now) / (len(folds) - number) - allowance if budget < math.inf else math.inf
        with restored_after(learner, recipe.train_layers):
            steps.append(fit(learner, name, training, recipe, fit_ends))
            outputs = outputs_within(learner, held_out, allowance if guess else math.inf)
            fitted.append((learner.task, slice(len(after), len(after) + len(outputs))))
        after += outputs
        scored += held_out[: len(outputs)]
        if guess:
            guesses += [(learner.task.guess(training, False) or guess)[1]] * len(outputs)
        if time.monotonic() > trials_end:
            break
    return Trial(
        examples=scored,
        before=guesses or cross_fitted(copy.copy(learner.task), scored, before),
        # Each fold is decoded by its own task: the others have learned from its examples.
        after=[prediction for task, own in fitted for prediction in _decoded(task, scored, after, own)],
        before_outputs=before,
        after_outputs=after,
        guess=guess[0] if guess else None,
        folds=len(steps),
        steps=max(steps),
    )


def _decoded(task: Task, examples: list[Example], outputs: list[RowsAndLogits], own: slice) -> list[Prediction]:
    """One fold's predictions. A fold is too small to fit a decision rule on, so that takes all the examples."""
    if task.needs_calibration(examples):
        return cross_fitted(task, examples, outputs)[own]
    return cross_fitted(task, examples[own], outputs[own])
