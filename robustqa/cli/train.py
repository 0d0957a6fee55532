"""`robustqa train` and `robustqa finetune`."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from robustqa.cli import evaluate
from robustqa.cli.flags import CommonFlags, EvaluateFlags, FinetuneFlags, TrainFlags
from robustqa.cli.outputs import require_writable
from robustqa.cli.own_file import adapt_to_file
from robustqa.cli.presets import resolve
from robustqa.cli.runs import method, open_run
from robustqa.cli.tasks import cache_policy, kind_of, load_model, read_data
from robustqa.data.folders import Datasets, require_labels
from robustqa.data.leakage import warn_of_overlap
from robustqa.data.records import Example
from robustqa.errors import InputError
from robustqa.reports.tables import scores_table
from robustqa.training.model_source import locate_model
from robustqa.training.run_folder import RunFolder

log = logging.getLogger(__name__)


def run(flags: TrainFlags, given: Mapping[str, Any]) -> None:
    folder = RunFolder(flags.resume) if flags.resume else None
    if folder:
        flags = _stored_flags(folder, flags, given)
        given = folder.record().settings
    elif flags.do_eval and not flags.do_train:
        return evaluate.evaluate(_evaluation(flags, given.get("model"), flags.save_dir))
    elif flags.evaluates:
        evaluate.read_checked(_evaluation(flags, None, flags.save_dir))
    if isinstance(flags, FinetuneFlags) and flags.file:
        folder = adapt_to_file(flags, flags.file, given, folder)
    else:
        if getattr(flags, "time_budget", None):
            raise InputError("--time-budget: only with a FILE; --max-steps shortens any run")
        if folder is None or not folder.finished:
            folder = train(flags, folder)
        print(report(flags, folder))
    if flags.evaluates:
        evaluate.evaluate(_evaluation(flags, None, folder.path))
    return None


def read_checked(flags: TrainFlags) -> tuple[Datasets[Example], Datasets[Example]]:
    """The training and the validation data."""
    training = read_data(flags, flags.train_folder, flags.train_datasets)
    validation = read_data(flags, flags.val_folder, flags.train_datasets)
    require_labels(flags.train_folder, training, "training needs labels")
    require_labels(flags.val_folder, validation, "validation needs labels")
    groups = {name: {example.group for example in examples if example.teachable} for name, examples in training.items()}
    for name, own in groups.items():
        kind_of(flags).check_training(str(flags.train_folder / name), training[name], flags)
        if not own:
            raise InputError(f"{flags.train_folder / name}: no example has a label that is found in its text")
        if flags.episodic and len(own if flags.mode == "multi" else set().union(*groups.values())) < 2:
            raise InputError(f"{flags.train_folder / name}: episodes need two or more passages; try --update adamw")
    require_writable(flags.save_dir)
    return training, validation


def train(flags: TrainFlags, folder: RunFolder | None = None) -> RunFolder:
    """Carry out a run, in a new folder unless one is given to continue."""
    training, validation = read_checked(flags)
    source = locate_model(flags.model, flags.task)
    learner = load_model(flags, source, together=True)

    from robustqa.training.evaluation import prepare
    from robustqa.training.fitting import study
    from robustqa.training.loop import TrainingRun
    from robustqa.training.trainer import Trainer, check_fit, trainable_datasets

    pooled = [example for examples in training.values() for example in examples]
    learner.adopt(pooled, flags.mode != "baseline")
    check_fit(learner, flags)
    hardware = learner.encoder.hardware
    with open_run(flags, source, learner, folder) as run_folder:
        warn_of_overlap(training, validation)
        if flags.episodic and flags.tasks_per_update % hardware.team.size:
            log.warning("Some processes will idle: make --tasks-per-update a multiple of %d", hardware.team.size)
        if hardware.device.type == "cpu" and "cpu" not in flags.preset and flags.train_layers is None:
            log.info("Training every layer on a CPU is slow: --preset cpu is a recipe that works on two cores")
        features = trainable_datasets(learner.task, training, cache_policy(flags))
        study(learner, pooled, flags)
        trainer = Trainer(learner, features, flags)
        sizes = ", ".join(f"{name} {len(rows)}" for name, rows in features.items())
        log.info("%d updates of %d rows each, drawn from: %s", trainer.total_steps, trainer.update.rows_per_step, sizes)
        summary = TrainingRun(trainer, prepare(learner.task, validation, cache_policy(flags)), run_folder, flags).run()
        log.info("Done in %.1f minutes. The checkpoint is from step %d", summary.seconds / 60, summary.best.step)
    return run_folder


def report(flags: TrainFlags, folder: RunFolder) -> str:
    summary = folder.summary()
    columns = {
        "step 0": summary.first,
        f"last: step {summary.last.step}": summary.last,
        f"best: step {summary.best.step}": summary.best,
    }
    scores = scores_table({title: validation.scores for title, validation in columns.items()})
    return f"Validation, {method(flags)}:\n{scores}\nBest checkpoint: {folder.checkpoint}"


def _stored_flags(folder: RunFolder, flags: TrainFlags, given: Mapping[str, Any]) -> TrainFlags:
    if others := sorted(given.keys() - {"resume", "do_train"}):
        raise InputError(f"--{others[0].replace('_', '-')}: --resume takes every setting from the run; give it alone")
    record = folder.record()
    if record.command != flags.command:
        raise InputError(f"{folder.path}: resume this run with `robustqa {record.command}`")
    return resolve(type(flags), record.settings)


def _evaluation(flags: TrainFlags, model: str | None, save_dir: Path) -> EvaluateFlags:
    shared = flags.model_dump(include={*CommonFlags.model_fields, "batch_size"})
    return resolve(EvaluateFlags, shared | {"model": model, "save_dir": save_dir})
