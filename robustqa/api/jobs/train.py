"""Training on folders of datasets."""

import logging
import random
from collections.abc import Sequence
from itertools import chain
from typing import Any

from robustqa.api import apply_recipe, for_model, job, load_model
from robustqa.api.runs import Run, TrainSettings, carry_out, open_run
from robustqa.data import Datasets, Example, require_labels, require_writable, warn_of_overlap
from robustqa.errors import InputError
from robustqa.reports.tables import scores_table
from robustqa.training.runs.folder import RunFolder

log = logging.getLogger(__name__)


@job()
def train(**flags: Any) -> Run:
    """Train on the in-domain data, into a new run folder."""
    return carry_out(TrainSettings, flags, train_on_folders)


def read_to_train(settings: TrainSettings) -> tuple[Datasets[Example], Datasets[Example]]:
    """The training and the validation data."""
    training = settings.read_folder(settings.train_folder, settings.train_datasets)
    validation = settings.read_folder(settings.val_folder, settings.train_datasets)
    require_labels(settings.train_folder, training, "training needs labels")
    require_labels(settings.val_folder, validation, "validation needs labels")
    groups = {name: {example.group for example in examples if example.teachable} for name, examples in training.items()}
    for name, own in groups.items():
        source = str(settings.train_folder / name)
        settings.spec.options.check_training(settings, source, training[name], settings)
        if not own:
            raise InputError(f"{source}: no example has a label that is found in its text")
        if settings.episodic and len(own if settings.by_dataset else set().union(*groups.values())) < 2:
            raise InputError(f"{source}: episodes need two or more passages; try --update adamw")
    require_writable(settings.save_dir, "--save-dir", folder=True)
    return training, {name: fixed_sample(examples, settings.val_examples) for name, examples in validation.items()}


def fixed_sample(examples: Sequence[Example], count: int | None) -> Sequence[Example]:
    """The same whatever the run's seed, so that runs can be compared."""
    if count is None or count >= len(examples):
        return examples
    return [examples[index] for index in sorted(random.Random(0).sample(range(len(examples)), count))]


def train_on_folders(settings: TrainSettings, folder: RunFolder | None) -> Run:
    """In a new run folder, unless one is given to continue."""
    if folder is None or not folder.finished:
        folder = _train(settings, folder)
    summary = folder.summary()
    first, last, best = summary.first, summary.last, summary.best
    columns = {"step 0": first.scores, f"last: step {last.step}": last.scores, f"best: step {best.step}": best.scores}
    report = f"Validation, {settings.method}:\n{scores_table(columns)}\nBest checkpoint: {folder.checkpoint}"
    return Run(folder.path, report)


def _train(settings: TrainSettings, folder: RunFolder | None) -> RunFolder:
    training, validation = read_to_train(settings)
    learner = load_model(settings, together=True)
    pooled = [*chain(*training.values())]
    settings, hardware = for_model(settings, learner, pooled), learner.encoder.hardware

    from robustqa.training.adapting.fitting import start_training
    from robustqa.training.evaluation import prepare
    from robustqa.training.runs.loop import TrainingRun

    with open_run(settings, learner, folder) as folder:
        apply_recipe(learner, settings, chain(pooled, *validation.values()))
        warn_of_overlap(training, validation)
        if settings.episodic and settings.tasks_per_update % hardware.team.size:
            log.warning("Some processes will idle: make --tasks-per-update a multiple of %d", hardware.team.size)
        if hardware.device.type == "cpu" and settings.train_layers is None:
            log.info("Training every layer on a CPU is slow: --preset cpu is a recipe that works on two cores")
        trainer = start_training(learner, training, settings, settings.cache)
        sizes = ", ".join(f"{name or ','.join(training)} {len(rows)}" for name, rows in trainer.episode_tasks.items())
        log.info("%d updates of %d rows each, drawn from: %s", trainer.total_steps, trainer.rows_per_step, sizes)
        summary = TrainingRun(trainer, prepare(learner.task, validation, settings.cache), folder, settings).run()
        log.info("Done in %.1f minutes. The checkpoint is from step %d", summary.seconds / 60, summary.best.step)
    return folder
