"""Predictions and scores for each dataset, pooled and macro-averaged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import fmean
from typing import Any

from tqdm import tqdm

from robustqa.data import Datasets, Example
from robustqa.meta.features import Features
from robustqa.meta.inference import logits_by_example
from robustqa.meta.learner import Learner
from robustqa.meta.task import Prediction, RowsAndLogits, Task
from robustqa.training.runs.records import Scores


@dataclass(frozen=True)
class Prepared:
    examples: Sequence[Example]
    features: Features[Any]


Predictions = Mapping[str, Sequence[Prediction]]


def prepare(task: Task, datasets: Datasets[Example], cache: str = "off") -> dict[str, Prepared]:
    return {name: Prepared(examples, task.features(examples, cache)) for name, examples in datasets.items()}


def predict(learner: Learner, datasets: Mapping[str, Prepared], calibrate: bool = False) -> Predictions:
    """With `calibrate`, the task's decision rule is fitted on this data if it has one."""
    examples = [example for dataset in datasets.values() for example in dataset.examples]
    outputs = (output for name, own in datasets.items() for output in logits_by_example(learner, own.features, name))
    with tqdm(outputs, "predicting", len(examples), leave=False, unit="example", delay=1, smoothing=0) as counted:
        if calibrate and learner.task.needs_calibration(examples):
            found = iter(cross_fitted(learner.task, examples, list(counted)))
        else:
            found = (learner.task.predict(example, *output) for example, output in zip(examples, counted, strict=True))
        return {name: list(islice(found, len(dataset.examples))) for name, dataset in datasets.items()}


def cross_fitted(task: Task, examples: Sequence[Example], outputs: Sequence[RowsAndLogits]) -> list[Prediction]:
    """Each half of the groups is decided by a rule fitted on the other half. The task keeps one fitted on all."""
    if not task.needs_calibration(examples):
        return [task.predict(example, *output) for example, output in zip(examples, outputs, strict=True)]
    ranks = {group: rank for rank, group in enumerate(sorted({example.group for example in examples}))}
    halves = [[index for index, each in enumerate(examples) if ranks[each.group] % 2 == side] for side in (0, 1)]
    predictions: dict[int, Prediction] = {}
    for own, other in (halves, halves[::-1]):
        task.calibrate([examples[index] for index in other], [outputs[index] for index in other])
        predictions |= {index: task.predict(examples[index], *outputs[index]) for index in own}
    task.calibrate(examples, outputs)
    return [predictions[index] for index in range(len(examples))]


def score(task: Task, datasets: Datasets[Example], predictions: Predictions) -> Scores:
    examples = [example for dataset in datasets.values() for example in dataset]
    each = {name: task.score(dataset, predictions[name]) for name, dataset in datasets.items()}
    return Scores(
        pooled=task.score(examples, [prediction for name in datasets for prediction in predictions[name]]),
        macro={metric: fmean(scores[metric] for scores in each.values()) for metric in task.metrics},
        datasets=each,
        counts={name: len(dataset) for name, dataset in datasets.items()},
    )
