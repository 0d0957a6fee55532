"""Predictions and scores for each dataset, pooled and macro-averaged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from tqdm import tqdm

from robustqa.data.folders import Datasets
from robustqa.data.records import Example
from robustqa.meta.features import Features
from robustqa.meta.inference import logits_by_example
from robustqa.meta.learner import Learner
from robustqa.meta.task import Prediction, Task
from robustqa.training.scores import Scores


@dataclass(frozen=True)
class Prepared:
    examples: Sequence[Example]
    features: Features[Any]


Predictions = Mapping[str, Sequence[Prediction]]


def prepare(task: Task, datasets: Datasets[Example], cache: str = "off") -> dict[str, Prepared]:
    return {name: Prepared(examples, task.features(examples, cache)) for name, examples in datasets.items()}


def predict(learner: Learner, datasets: Mapping[str, Prepared]) -> Predictions:
    predictions: dict[str, list[Prediction]] = {name: [] for name in datasets}
    total = sum(len(dataset.features) for dataset in datasets.values())
    with tqdm(total=total, desc="predicting", unit="window", leave=False, delay=1, smoothing=0) as bar:
        for name, dataset in datasets.items():
            outputs = logits_by_example(learner, dataset.features, name)
            for example, (rows, logits) in zip(dataset.examples, outputs, strict=True):
                predictions[name].append(learner.task.predict(example, rows, logits))
                bar.update(len(rows))
    return predictions


def score(task: Task, datasets: Mapping[str, Prepared], predictions: Predictions) -> Scores:
    examples = [example for dataset in datasets.values() for example in dataset.examples]
    each = {name: task.score(dataset.examples, predictions[name]) for name, dataset in datasets.items()}
    return Scores(
        pooled=task.score(examples, [prediction for name in datasets for prediction in predictions[name]]),
        macro={metric: fmean(scores[metric] for scores in each.values()) for metric in task.metrics},
        datasets=each,
        counts={name: len(dataset.examples) for name, dataset in datasets.items()},
    )
