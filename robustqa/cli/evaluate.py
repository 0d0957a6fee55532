"""`robustqa evaluate`."""

import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from robustqa.cli.console import file_log
from robustqa.cli.flags import EvaluateFlags
from robustqa.cli.outputs import require_writable
from robustqa.cli.tasks import cache_policy, kind_of, load_trained, read_data
from robustqa.data.folders import Datasets, dataset_name, read_datasets, require_labels, require_unique_ids
from robustqa.data.json_files import write_json
from robustqa.data.layout import Layout
from robustqa.data.leakage import warn_of_overlap
from robustqa.data.records import Example
from robustqa.data.submission import write_submission
from robustqa.errors import InputError
from robustqa.reports.tables import scores_table
from robustqa.training.model_source import locate_model
from robustqa.training.run_folder import RunFolder
from robustqa.training.scores import Scores

log = logging.getLogger(__name__)


def run(flags: EvaluateFlags, given: Mapping[str, Any]) -> None:
    evaluate(flags)


def read_checked(flags: EvaluateFlags) -> Datasets[Example]:
    folder = flags.file.parent if flags.file else flags.eval_folder
    if flags.file:
        datasets: Datasets[Example] = {dataset_name(flags.file): kind_of(flags).read(flags.file, flags)}
    else:
        datasets = read_data(flags, folder, flags.eval_datasets)
    if _has_labels(datasets):
        require_labels(folder, datasets, "other examples have one, so evaluate them apart")
    if flags.sub_file:
        require_unique_ids(folder, _with_submission_ids(datasets))
    require_writable(flags.save_dir)
    return datasets


def evaluate(flags: EvaluateFlags) -> None:
    datasets = read_checked(flags)
    source = locate_model(flags.model or flags.save_dir, flags.task)
    _warn_of_leakage(flags, Path(source), datasets)
    learner = load_trained(flags, source, together=True)
    if flags.batch_size:
        learner.encoder.rows_per_pass = flags.batch_size

    from robustqa.training.evaluation import predict, prepare, score

    split = "validation" if _has_labels(datasets) else "test"
    title = kind_of(flags).title.format(flags=flags)
    if not learner.encoder.hardware.team.leads:
        predict(learner, prepare(learner.task, datasets, cache_policy(flags)))
        return
    flags.save_dir.mkdir(parents=True, exist_ok=True)
    with file_log(flags.save_dir / f"log_{split}.txt"):
        log.info(
            "Evaluating %s on %s, %s, on %s", source, flags.file or flags.eval_folder, title, learner.encoder.hardware
        )
        prepared = prepare(learner.task, datasets, cache_policy(flags))
        predictions = predict(learner, prepared)
        if flags.sub_file:
            path = flags.save_dir / f"{split}_{flags.sub_file}"
            texts = {
                example.id: prediction.text
                for name, examples in _with_submission_ids(datasets).items()
                for example, prediction in zip(examples, predictions[name], strict=True)
            }
            write_submission(path, texts)
            log.info("Wrote %d predictions to %s", len(texts), path)
        scores = score(learner.task, prepared, predictions) if split == "validation" else None
        if scores:
            log.info("Eval %s", scores.line())
            write_json(flags.save_dir / "scores_validation.json", scores.model_dump())
        else:
            log.info(
                "The data has no labels, so there are no scores%s",
                "" if flags.sub_file else "; --sub-file NAME saves the predictions",
            )
    if flags.as_json:
        print(json.dumps(_as_json(learner.task.metrics, datasets, scores)))
    elif scores:
        print(scores_table({title: scores}))


def _with_submission_ids(datasets: Datasets[Any]) -> Datasets[Example]:
    """Files with no ids all count from 0, so several of them get their names in front."""
    counted = (held.id == str(index) for examples in datasets.values() for index, held in enumerate(examples))
    if len(datasets) == 1 or not all(counted):
        return datasets
    return {name: [replace(held, id=f"{name}-{held.id}") for held in examples] for name, examples in datasets.items()}


def _warn_of_leakage(flags: EvaluateFlags, checkpoint: Path, datasets: Datasets[Example]) -> None:
    """Where the model is a run's, and that run's data is still there to read."""
    with suppress(InputError, KeyError):
        settings = RunFolder(checkpoint.parent).record().settings
        layout = Layout(**{name: settings[name] for name in Layout.model_fields.keys() & settings.keys()})
        read = partial(kind_of(flags).read, layout=layout)
        if settings.get("file"):
            warn_of_overlap({"": read(Path(settings["file"]))}, datasets)
        else:
            names = settings["train_datasets"].split(",")
            warn_of_overlap(read_datasets(Path(settings["train_dir"]), names, read), datasets)


def _has_labels(datasets: Datasets[Example]) -> bool:
    return any(example.labelled for examples in datasets.values() for example in examples)


def _as_json(metrics: tuple[str, ...], datasets: Datasets[Example], scores: Scores | None) -> dict[str, Any]:
    nulls = dict.fromkeys(metrics)
    each = {
        name: {**(scores.datasets[name] if scores else nulls), "n": len(examples)}
        for name, examples in datasets.items()
    }
    return {**(scores.pooled if scores else nulls), "datasets": each}
