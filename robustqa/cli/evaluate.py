"""`robustqa evaluate`."""

import json
import logging
from collections.abc import Mapping
from typing import Any

from robustqa.cli.console import file_log
from robustqa.cli.flags import EvaluateFlags
from robustqa.cli.outputs import require_writable
from robustqa.cli.tasks import cache_policy, load_model, read_data
from robustqa.data.folders import Datasets, require_labels, require_unique_ids
from robustqa.data.json_files import write_json
from robustqa.data.records import Example
from robustqa.data.submission import write_submission
from robustqa.errors import InputError
from robustqa.reports.tables import scores_table
from robustqa.training.model_source import locate_model
from robustqa.training.scores import Scores

log = logging.getLogger(__name__)


def run(flags: EvaluateFlags, given: Mapping[str, Any]) -> None:
    evaluate(flags)


def read_checked(flags: EvaluateFlags) -> Datasets[Example]:
    datasets = read_data(flags, flags.eval_folder, flags.eval_datasets)
    if _has_labels(datasets):
        require_labels(flags.eval_folder, datasets, "other examples have one, so evaluate them apart")
    if flags.sub_file:
        require_unique_ids(flags.eval_folder, datasets)
    require_writable(flags.save_dir)
    return datasets


def evaluate(flags: EvaluateFlags) -> None:
    datasets = read_checked(flags)
    source = locate_model(flags.model or flags.save_dir, flags.task)
    learner = load_model(flags, source)
    if not learner.has_output_layer:
        raise InputError(f"{source}: this encoder has no trained output layer; train it first")
    if flags.batch_size:
        learner.encoder.rows_per_pass = flags.batch_size

    from robustqa.training.evaluation import predict, prepare, score

    split = "validation" if _has_labels(datasets) else "test"
    flags.save_dir.mkdir(parents=True, exist_ok=True)
    with file_log(flags.save_dir / f"log_{split}.txt"):
        log.info(
            "Evaluating %s on %s, decoder %s, on %s", source, flags.eval_folder, flags.decoder, learner.encoder.hardware
        )
        prepared = prepare(learner.task, datasets, cache_policy(flags))
        predictions = predict(learner, prepared)
        if flags.sub_file:
            path = flags.save_dir / f"{split}_{flags.sub_file}"
            texts = {
                example.id: prediction.text
                for name, examples in datasets.items()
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
        print(scores_table({f"decoder {flags.decoder}": scores}))


def _has_labels(datasets: Datasets[Example]) -> bool:
    return any(example.labelled for examples in datasets.values() for example in examples)


def _as_json(metrics: tuple[str, ...], datasets: Datasets[Example], scores: Scores | None) -> dict[str, Any]:
    nulls = dict.fromkeys(metrics)
    each = {
        name: {**(scores.datasets[name] if scores else nulls), "n": len(examples)}
        for name, examples in datasets.items()
    }
    return {**(scores.pooled if scores else nulls), "datasets": each}
