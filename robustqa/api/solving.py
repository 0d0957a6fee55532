"""The fits that take no gradient step. Leaving rows out is part of each, so their check costs nothing more."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import torch

from robustqa.api.settings import AdaptSettings
from robustqa.meta.learner import Learner
from robustqa.reports.fields import FieldsVerdict
from robustqa.reports.verdict import Verdict
from robustqa.tasks.classification.examples import Label, described
from robustqa.tasks.classification.solving import solve_labels
from robustqa.tasks.fields.fitting import fit_sheet
from robustqa.tasks.fields.spec import FIELDS
from robustqa.training.adapting.holdout import Trial
from robustqa.training.trainer import equip_head


def solves(settings: AdaptSettings) -> bool:
    closed_form = settings.mode != "baseline" if settings.spec is FIELDS else settings.solver == "ridge"
    return closed_form and settings.max_steps == 0


def solve(
    learner: Learner, name: str, examples: Sequence[Any], settings: AdaptSettings, classes: Mapping[Label, str] = {}
) -> Verdict | None:
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        if settings.spec is FIELDS:
            learner.prepare_for(examples, generated=True)
            equip_head(learner, settings)
            filled, folds = fit_sheet(learner, examples, settings.seed)
            return FieldsVerdict.of(learner.task, name, _trial(learner, examples, dict(enumerate(filled)), folds))
        found, folds = solve_labels(learner, examples, {**described(settings.classes), **classes})
    return Verdict.of(learner.task, name, _trial(learner, examples, found, folds)) if found and settings.check else None


def _trial(learner: Learner, examples: Sequence[Any], found: Mapping[int, Any], folds: int) -> Trial:
    title, guess = cast(Any, learner.task).guess(examples, False)
    return Trial(title, [examples[at] for at in found], [guess] * len(found), [*found.values()], steps=[0] * folds)
