"""Adapting to one small dataset: what `finetune FILE`, `Reader.adapt` and `Classifier.fit` all do."""

import math
from collections.abc import Callable, Sequence

from robustqa.api.recipes import apply_recipe
from robustqa.api.settings import AdaptSettings
from robustqa.data.examples import Example
from robustqa.meta.learner import Learner
from robustqa.reports.verdict import Verdict
from robustqa.training.adapting.fitting import fit
from robustqa.training.adapting.holdout import try_adapting
from robustqa.training.trainer import Trainer


def adapt(
    learner: Learner,
    name: str,
    examples: Sequence[Example],
    settings: AdaptSettings,
    started: float,
    after_step: Callable[[Trainer, float], None] = lambda trainer, loss: None,
) -> tuple[int, Verdict | None]:
    """The steps made, and the held-out check if there was one. The time budget runs from `started`."""
    apply_recipe(learner, settings)
    deadline, calibrates = started + (settings.time_budget or math.inf), learner.task.needs_calibration(examples)
    try:
        trial = try_adapting(learner, name, examples, settings, deadline) if settings.check or calibrates else None
        verdict = Verdict.of(learner.task, name, trial) if trial and settings.check else None
        keeps_start = bool(verdict and verdict.keeps_start)
        steps = 0 if keeps_start else fit(learner, name, examples, settings, deadline, after_step)
        if trial and learner.task.needs_calibration(trial.examples):
            learner.task.calibrate(trial.examples, trial.before_outputs if keeps_start else trial.after_outputs)
    finally:
        learner.encoder.train_only(None)  # lets go of the frozen layers' cached outputs
    return steps, verdict
