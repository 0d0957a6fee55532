"""Scoring a model, and writing a submission."""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import Field, PositiveInt

from robustqa.api import file_log, job, load_trained, resolve
from robustqa.api.settings import DataSettings, Folder
from robustqa.data import (
    PREDICTION_FORMATS,
    Datasets,
    Example,
    Layout,
    by_domain,
    require_format,
    require_writable,
    write_json,
    write_submission,
)
from robustqa.data.folders import dataset_name, read_datasets, require_labels, require_unique_ids, warn_of_overlap
from robustqa.errors import InputError
from robustqa.reports.tables import scores_table
from robustqa.training.models.source import locate_model
from robustqa.training.runs.folder import RunFolder
from robustqa.training.runs.records import Scores

log = logging.getLogger(__name__)

# The course starter has one set of flags for training and evaluation. These have no bearing here.
STARTER_FLAGS = {
    *("seed", "lr", "num_epochs", "run_name", "train_datasets", "train_dir", "val_dir"),
    *("eval_every", "num_visuals", "visualize_predictions", "do_eval"),
}


class EvaluateSettings(DataSettings):
    file: Folder | None = None
    """One file to evaluate, in place of --eval-dir."""
    batch_size: PositiveInt | None = None
    """Windows in one pass, at most (default: as many as suit the device)."""
    as_json: bool = Field(False, validation_alias="json")
    """Print only the scores, as JSON."""

    stages = ("evaluate",)

    @property
    def eval_folder(self) -> Path:
        return self.file.parent if self.file else self.eval_dir or self.default_folder(True, self.eval_split)


@dataclass(frozen=True)
class Evaluation:
    """`scores` is None for unlabelled data. `predictions` holds each dataset's, in the order of its file."""

    scores: Scores | None
    predictions: Mapping[str, Sequence[Any]] = field(repr=False)
    report: str = field(repr=False)

    def __str__(self) -> str:
        return self.report


@job()
def evaluate(file: str | os.PathLike[str] | None = None, **flags: Any) -> Evaluation:
    """Score a model, or write its predictions for unlabelled data. The default model is --save-dir's checkpoint."""
    settings = resolve(EvaluateSettings, {"file": file} | {name: flags[name] for name in flags.keys() - STARTER_FLAGS})
    datasets = read_to_evaluate(settings)
    source = locate_model(settings.model or settings.save_dir, settings.task)
    _warn_of_leakage(settings, Path(source), datasets)
    split = "validation" if _has_labels(datasets) else "test"
    names = f"{split}_{settings.sub_file}", f"scores_{split}.json", f"log_{split}.txt"
    submission, scores_file, log_file = (require_writable(settings.save_dir / name) for name in names)
    learner = load_trained(settings.model_copy(update={"model": source}), together=True)
    learner.encoder.rows_per_pass = settings.batch_size or learner.encoder.rows_per_pass

    from robustqa.training.evaluation import predict, prepare, score

    task, hardware = learner.task, learner.encoder.hardware
    title = f"decoder {settings.decoder}" if "decoder" in settings.spec.flags else settings.task
    settings.save_dir.mkdir(parents=True, exist_ok=True)
    with file_log(log_file) if hardware.team.leads else nullcontext():
        log.info("Evaluating %s on %s, %s, on %s", source, settings.file or settings.eval_folder, title, hardware)
        task.review(chain(*datasets.values()))
        predictions = predict(learner, prepare(task, datasets, settings.cache))
        scores = score(task, datasets, predictions) if split == "validation" else None
        if settings.sub_file and hardware.team.leads:
            pairs = (zip(own, predictions[name], strict=True) for name, own in _with_submission_ids(datasets).items())
            write_submission(submission, texts := {example.id: found.text for example, found in chain(*pairs)})
            log.info("Wrote %d predictions to %s", len(texts), submission)
        if not scores:
            hint = "" if settings.sub_file else "; --sub-file NAME saves the predictions"
            log.info("The data has no labels, so there are no scores%s", hint)
        elif hardware.team.leads:
            log.info("Eval %s", scores.line())
            write_json(scores_file, scores.model_dump())
    nulls = dict.fromkeys(task.metrics)
    each = {name: {**(scores.datasets[name] if scores else nulls), "n": len(own)} for name, own in datasets.items()}
    as_json = json.dumps({**(scores.pooled if scores else nulls), "datasets": each})
    text = scores_table({title: scores}) if scores else ""
    return Evaluation(scores, predictions, as_json if settings.as_json else text)


def read_to_evaluate(settings: EvaluateSettings) -> Datasets[Example]:
    if settings.file:
        datasets = by_domain({dataset_name(settings.file): settings.spec.examples(settings.file, settings)})
    else:
        datasets = settings.read_folder(settings.eval_folder, settings.eval_datasets)
    if _has_labels(datasets):
        require_labels(settings.eval_folder, datasets, "other examples have one, so evaluate them apart")
    if settings.sub_file:
        require_format(Path(settings.sub_file), "--sub-file", PREDICTION_FORMATS)
        require_unique_ids(settings.eval_folder, _with_submission_ids(datasets))
    require_writable(settings.save_dir, "--save-dir", folder=True)
    return datasets


def _with_submission_ids(datasets: Datasets[Any]) -> Datasets[Example]:
    """Files with no ids all count from 0, so several of them get their names in front."""
    counted = (each.id == str(index) for examples in datasets.values() for index, each in enumerate(examples))
    if len(datasets) == 1 or not all(counted):
        return datasets
    return {name: [replace(each, id=f"{name}-{each.id}") for each in examples] for name, examples in datasets.items()}


def _warn_of_leakage(settings: EvaluateSettings, checkpoint: Path, datasets: Datasets[Example]) -> None:
    """Where the model is a run's, and that run's data is still there to read."""
    with suppress(InputError, KeyError):
        run = RunFolder(checkpoint.parent).record().settings
        layout = Layout(**{name: run[name] for name in Layout.model_fields.keys() & run.keys()})
        read = partial(settings.spec.examples, layout=layout)
        if run.get("file"):
            warn_of_overlap({"": read(run["file"])}, datasets)
        else:
            warn_of_overlap(read_datasets(Path(run["train_dir"]), run["train_datasets"].split(","), read), datasets)


def _has_labels(datasets: Datasets[Example]) -> bool:
    return any(example.labelled for examples in datasets.values() for example in examples)
