"""Cross-validation for the cost of one fit: train on each fold alone, and add up the changes.

A fold is scored under the merge of the others, and the result is the merge of all (Izbicki 2013; Ilharco et al. 2023).
"""

import copy
import logging
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from robustqa.data import Example
from robustqa.encoder.pages import prepare_to_write
from robustqa.meta.features import NO_CLASS
from robustqa.meta.inference import StartingOutputs, outputs_within
from robustqa.meta.learner import Learner
from robustqa.meta.task import RowsAndLogits
from robustqa.training.adapting.amount import shares_to_try
from robustqa.training.adapting.fitting import fit, fit_task, restored_after
from robustqa.training.adapting.holdout import CROSS_VALIDATE_BELOW, FOLDS, Trial, deal_folds, settle, split
from robustqa.training.evaluation import cross_fitted
from robustqa.training.settings import Recipe

log = logging.getLogger(__name__)

# Fewer examples cannot tell one share from another, and each share is another pass over them.
_CHOOSES_SHARE_ABOVE = 32


def mergeable_folds(learner: Learner, examples: Sequence[Example], recipe: Recipe) -> list[list[Example]]:
    """Empty unless the model has a plain head to start from, and each fold has something to teach it."""
    plain = learner.has_output_layer and not learner.head.generates and recipe.mode == "baseline"
    if not plain or recipe.rank or recipe.max_steps == 0 or len(examples) >= CROSS_VALIDATE_BELOW:
        return []
    folds = [split(examples, groups)[1] for groups in deal_folds(examples, FOLDS, recipe.seed)]
    return folds if all((learner.task.features(fold).classes != NO_CLASS).any() for fold in folds) else []


class FoldChanges:
    """What training on each fold changes in a learner, which is left as it was. `watch` goes to each `fit`."""

    def __init__(
        self, learner: Learner, name: str, folds: Sequence[Sequence[Example]], recipe: Recipe, **watch: Any
    ) -> None:
        self._learner, self._folds, self._recipe, self._start = learner, folds, recipe, StartingOutputs()
        log.info("Training on each of %d folds alone, and merging the changes", len(folds))
        learner.encoder.train_only(recipe.train_layers)
        self._before = [own for fold in folds for own in self._start.within(learner, fold, math.inf)]
        self._steps, self._changes = zip(*(self._train(name, fold, **watch) for fold in folds), strict=True)

    def trial(self) -> Trial:
        learner, mix, examples = self._learner, self._recipe.mix, [each for fold in self._folds for each in fold]
        trial, tasks, first = Trial(None, examples, before_outputs=self._before), [], 0
        trial.before = cross_fitted(copy.copy(learner.task), examples, self._before)
        shares = shares_to_try(mix) if mix < 1 and len(examples) > _CHOOSES_SHARE_ABOVE else [mix]
        after: dict[float, list[RowsAndLogits]] = {share: [] for share in shares}
        for number, held_out in enumerate(self._folds):
            others = [other for other in range(len(self._folds)) if other != number]
            with restored_after(learner, self._recipe.train_layers):
                trial.steps.append(self._prepare(others))
                for last, share in zip([0, *shares], shares, strict=False):
                    self._add(others, share - last)
                    after[share] += outputs_within(learner, held_out, math.inf)
                tasks.append((learner.task, slice(first, first := first + len(held_out))))
        settle(trial, tasks, after)
        return trial

    def keep(self, share: float) -> int:
        """Give the learner `share` of the merge of all the folds. Returns the steps behind it."""
        steps = self._prepare(every := range(len(self._folds)))
        self._add(every, share)
        return steps

    def _train(self, name: str, fold: Sequence[Example], **watch: Any) -> tuple[int, dict[str, Tensor]]:
        learner, recipe = self._learner, self._recipe.model_copy(update={"mix": 1})
        with restored_after(learner, recipe.train_layers) as copies:
            trained = {key: weight for key, weight in learner.named_parameters() if weight.requires_grad}
            old = {key: copies[own] if own in copies else own.detach().clone() for key, own in trained.items()}
            steps = fit(learner, name, fold, recipe, start=self._start, **watch)
            # bf16 halves the memory, and rounds a change by under half a percent.
            return steps, {key: (weight.detach() - old[key]).bfloat16() for key, weight in trained.items()}

    def _prepare(self, folds: Sequence[int]) -> int:
        examples = [example for number in folds for example in self._folds[number]]
        self._learner.prepare_for(examples, generated=False)
        fit_task(self._learner, examples, self._recipe, self._start)
        return sum(self._steps[number] for number in folds)

    @torch.no_grad()
    def _add(self, folds: Sequence[int], share: float) -> None:
        """Changes at right angles to each other add up to the square root of their number, so that is the divisor."""
        weights = {key: self._learner.get_parameter(key) for key in self._changes[0]}
        prepare_to_write(weights.values())
        for number in folds:
            for key, weight in weights.items():
                weight.add_(self._changes[number][key], alpha=share / len(folds) ** 0.5)
