"""`robustqa finetune FILE`: try adapting on held-out examples, and keep the better model."""

import logging
import math
import shlex
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from robustqa.cli.flags import FinetuneFlags
from robustqa.cli.outputs import require_writable
from robustqa.cli.presets import asked_for
from robustqa.cli.runs import open_run
from robustqa.cli.tasks import kind_of, load_model
from robustqa.data.folders import dataset_name
from robustqa.data.json_files import validated
from robustqa.data.records import Example
from robustqa.errors import InputError
from robustqa.reports.verdict import Verdict
from robustqa.training.model_source import locate_model
from robustqa.training.run_folder import Progress, RunFolder, Validation
from robustqa.training.settings import Recipe

if TYPE_CHECKING:
    from robustqa.meta.learner import Learner

log = logging.getLogger(__name__)


def adapt_to_file(flags: FinetuneFlags, path: Path, given: Mapping[str, Any], folder: RunFolder | None) -> RunFolder:
    """A run that was interrupted starts over in its own folder."""
    if folder is None and (clash := sorted({"train_dir", "val_dir", "train_datasets"} & given.keys())):
        raise InputError(f"--{clash[0].replace('_', '-')}: not with a FILE, which holds all the data")
    if folder is None or not folder.finished:
        deadline = time.monotonic() + (flags.time_budget or math.inf)
        kind, asked = kind_of(flags), asked_for(flags, given)
        examples = kind.read_training(kind.open(path, flags), flags)
        require_writable(flags.save_dir)
        source = locate_model(flags.model, flags.task)
        unsaid = {name: value for name, value in kind.quick_options.items() if name not in asked}
        learner = load_model(flags.model_copy(update=unsaid), source)
        quick = kind.quick_recipe(learner.leopard is not None, len(examples))
        recipe = validated(
            quick | {name: asked[name] for name in Recipe.model_fields.keys() & asked.keys()}, Recipe, ""
        )
        named = {} if "run_name" in given else {"run_name": dataset_name(path).lstrip(".") or "adapted"}
        flags = flags.model_copy(update=unsaid | recipe.model_dump() | named)
        with open_run(flags, source, learner, folder) as folder:
            print(_adapt(learner, dataset_name(path), examples, flags, folder, deadline))
    print(f"Model: {folder.checkpoint}\nUse it with: robustqa predict --model {shlex.quote(str(folder.path))} FILE")
    return folder


def _adapt(
    learner: "Learner", name: str, examples: Sequence[Example], flags: FinetuneFlags, folder: RunFolder, deadline: float
) -> str:
    from tqdm import tqdm

    from robustqa.training.checkpoint import save_learner
    from robustqa.training.evaluation import score_examples
    from robustqa.training.fitting import fit
    from robustqa.training.holdout import try_adapting
    from robustqa.training.recorder import Recorder, as_metrics, summarise
    from robustqa.training.trainer import Trainer, check_fit

    started = time.monotonic()
    check_fit(learner, flags)
    trial = try_adapting(learner, name, examples, flags, deadline)
    verdict, scores = None, []
    if trial:
        verdict = Verdict.of(learner.task, trial, kind_of(flags).guess)
        scores = [
            score_examples(learner.task, {name: trial.examples}, {name: side}) for side in (trial.before, trial.after)
        ]
    keeps_start = bool(verdict and verdict.keeps_start)
    with closing(Recorder(folder)) as recorder, tqdm(desc="training on all", unit="step", leave=False, delay=1) as bar:

        def after_step(trainer: Trainer, loss: float) -> None:
            recorder.scalars(trainer.steps_done, time.monotonic() - started, {"train/NLL": loss})
            bar.total = trainer.total_steps
            bar.update()

        steps = 0 if keeps_start else fit(learner, name, examples, flags, deadline, after_step)
        if flags.time_budget and (not (steps or keeps_start) or (trial and not trial.steps)):
            log.warning("--time-budget %g left no time for a training step", flags.time_budget)
        if trial and learner.hooks.needs_calibration(trial.examples):
            learner.hooks.calibrate(trial.examples, trial.before_outputs if keeps_start else trial.after_outputs)
        folder.replace_checkpoint(partial(save_learner, learner, only_changes=flags.only_changes))
        if not trial or not verdict:
            folder.finish(None)
            return f"Adapted to {len(examples)} examples. None could be held out, so there are no scores."
        first, last = Validation(step=0, scores=scores[0]), Validation(step=steps or trial.steps or 1, scores=scores[1])
        seconds = time.monotonic() - started
        for validation in (first, last):
            recorder.scalars(validation.step, seconds, as_metrics(validation.scores))
    progress = Progress(seconds=seconds, first=first, last=last, best=first if keeps_start else last)
    folder.finish(summarise(learner.task, progress, {name: trial.examples}, {name: trial.after}))
    return verdict.text(*scores)
