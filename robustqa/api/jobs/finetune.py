"""Adapting to one file, or to folders of target datasets."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from robustqa.api import for_model, job, load_model
from robustqa.api.jobs.train import train_on_folders
from robustqa.api.runs import Run, TrainSettings, carry_out, open_run
from robustqa.api.settings import AdaptSettings, Folder
from robustqa.data import Example, dataset_name, require_writable
from robustqa.errors import InputError, shell_word
from robustqa.settings import flag_name
from robustqa.training.runs.folder import RunFolder
from robustqa.training.runs.records import Progress, Validation

if TYPE_CHECKING:
    from robustqa.meta.learner import Learner
    from robustqa.training.trainer import Trainer


_MISLABELLED_NAMED = 20


class FinetuneSettings(AdaptSettings, TrainSettings):
    file: Folder | None = None
    """Labelled examples in any supported format. Without it, the data is in folders."""

    @property
    def stages(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("finetune", "adapt") if self.file else ("finetune",)


@job()
def finetune(file: str | os.PathLike[str] | None = None, **flags: Any) -> Run:
    """Adapt a model to one file of your own, or to the out-of-domain data, into a new run folder."""
    return carry_out(FinetuneSettings, flags | ({"file": file} if file else {}), _start)


def _start(settings: FinetuneSettings, folder: RunFolder | None) -> Run:
    """An interrupted run on a file starts over in its own folder."""
    if not settings.file:
        if settings.time_budget or not settings.check:
            raise InputError("--time-budget and --no-check: only with a FILE; --max-steps shortens any run")
        return train_on_folders(settings, folder)
    if folder is None and (clash := sorted({"train_dir", "val_dir", "train_datasets"} & settings.given.keys())):
        raise InputError(f"{flag_name(clash[0])}: not with a FILE, which holds all the data")
    if folder and folder.finished:
        run = Run(folder.path)
    else:
        started, name = time.monotonic(), dataset_name(settings.file)
        examples = settings.spec.examples(settings.file, settings, "required")
        require_writable(settings.save_dir, "--save-dir", folder=True)
        learner = load_model(settings)
        settings = for_model(settings, learner, examples)
        if "run_name" not in settings.given:
            settings = settings.model_copy(update={"run_name": name.lstrip(".") or "adapted"})
        with open_run(settings, learner, folder) as folder:
            run = _adapt(learner, examples, settings, folder, started)
    usage = f"Model: {run.checkpoint}\nUse it with: robustqa predict --model {shell_word(run.path)} FILE"
    return replace(run, report=f"{run.report}\n{usage}")


def _adapt(
    learner: "Learner", examples: Sequence[Example], settings: FinetuneSettings, folder: RunFolder, started: float
) -> Run:
    from robustqa.api.model import adapt
    from robustqa.training.checkpoint import save_learner
    from robustqa.training.runs.recorder import Recorder, as_metrics, summarise

    name = dataset_name(Path(settings.file or ""))
    with closing(Recorder(folder)) as recorder, ExitStack() as stack:

        @cache  # made at the first step, or it would show between the trials' lines
        def bar() -> "tqdm[Any]":
            return stack.enter_context(tqdm(desc="training on all", unit="step", leave=False, delay=1))

        def after_step(trainer: "Trainer", loss: float) -> None:
            recorder.scalars(trainer.steps_done, time.monotonic() - started, {"train/NLL": loss})
            bar().total = trainer.total_steps
            bar().update()

        steps, verdict = adapt(learner, name, examples, settings, started, after_step=after_step)
        folder.replace_checkpoint(partial(save_learner, learner, only_changes=settings.only_changes))
        saved = f"The saved model has had {steps} training steps on all {len(examples)} examples."
        if not steps and (learner.written or learner.remembered is not None):
            saved = f"The saved model's head is written from all {len(examples)} examples."
        if not steps and settings.max_steps != 0:
            saved = "The time budget left no time to train the saved model on all the examples."
        if (memory := getattr(learner.task, "memory", None)) and memory.mislabelled:
            ids = ", ".join(memory.ids[row] for row in memory.mislabelled[:_MISLABELLED_NAMED])
            saved += f" Probably mislabelled: {len(memory.mislabelled)}. By id, worst first: {ids}."
        if not verdict:
            folder.finish(None)
            why = "No held-out check fitted in the time budget" if settings.time_budget else "None could be held out"
            return Run(folder.path, f"{saved} {why}, so there are no scores." if settings.check else saved)
        trial, seconds = verdict.trial, time.monotonic() - started
        first = Validation(step=0, scores=verdict.scores[0])
        last = Validation(step=steps or max(*trial.steps, 1), scores=verdict.scores[1])
        for validation in (first, last):
            recorder.scalars(validation.step, seconds, as_metrics(validation.scores))
    progress = Progress(seconds=seconds, first=first, last=last, best=first if verdict.keeps_start else last)
    folder.finish(summarise(learner.task, progress, {name: trial.examples}, {name: trial.after}))
    return Run(folder.path, str(verdict) if verdict.keeps_start else f"{verdict} {saved}", verdict)
