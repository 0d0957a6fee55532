"""What the model classes share, with each other and with `finetune FILE`."""

import math
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from robustqa.api import apply_recipe
from robustqa.api.jobs.export import export
from robustqa.api.settings import AdaptSettings
from robustqa.api.solving import solve, solves
from robustqa.data import Example
from robustqa.errors import InputError
from robustqa.meta.inference import StartingOutputs
from robustqa.meta.learner import Learner
from robustqa.reports.fields import FieldsVerdict
from robustqa.reports.verdict import Verdict
from robustqa.tasks.fields.spec import FIELDS
from robustqa.training.adapting.fitting import fit
from robustqa.training.adapting.holdout import try_adapting
from robustqa.training.checkpoint import save_learner


class Model:
    _learner: Learner

    def save_pretrained(self, folder: str | os.PathLike[str], *, only_changes: bool = False) -> None:
        """`only_changes` keeps just what differs from the model that was loaded, with its name and revision."""
        save_learner(self._trained(), Path(folder), only_changes)

    def export(self, output: str | os.PathLike[str], **settings: Any) -> str:
        """As `robustqa.export`, from the model as it is now."""
        with tempfile.TemporaryDirectory() as scratch:
            self.save_pretrained(scratch)
            return export(model=scratch, output=output, **settings)

    def _trained(self) -> Learner:
        return self._learner


def adapt(
    learner: Learner,
    name: str,
    examples: Sequence[Example],
    settings: AdaptSettings,
    started: float,
    classes: Mapping[Any, str] = {},
    **watch: Any,
) -> tuple[int, Verdict | None]:
    """The steps made, and any held-out check. The time budget runs from `started`. `watch` goes to the last `fit`."""
    apply_recipe(learner, settings, examples)
    if solves(settings):
        return 0, solve(learner, name, examples, settings, classes)
    if settings.classes or classes:
        raise InputError("--classes: only for --solver ridge, with no gradient steps")
    deadline, calibrates = started + (settings.time_budget or math.inf), learner.task.needs_calibration(examples)
    start = StartingOutputs()
    try:
        trial = (
            try_adapting(learner, name, examples, settings, deadline, start) if settings.check or calibrates else None
        )
        # A trial that the time budget gave no step says nothing of adapting.
        tried = trial and settings.check and (any(trial.steps) or settings.max_steps == 0)
        kind = FieldsVerdict if learner.task.name == FIELDS.name else Verdict
        verdict = kind.of(learner.task, name, trial) if trial and tried else None
        keeps_start = bool(verdict and verdict.keeps_start)
        settings = settings.model_copy(update={"mix": trial.mix}) if trial and trial.mix else settings
        steps = 0 if keeps_start else fit(learner, name, examples, settings, deadline, start=start, **watch)
        if trial and learner.task.needs_calibration(trial.examples):
            learner.task.calibrate(trial.examples, trial.before_outputs if keeps_start else trial.after_outputs)
    finally:
        learner.encoder.train_only(None)  # lets go of the frozen layers' cached outputs
    return steps, verdict
