"""Choose how `--preset cpu` fine-tunes, on the training files alone: each half of the passages scores the other.

A repeated command runs only the candidates that its result file lacks.
"""

import json
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from benchmarks.harness import argument_parser, examples_in, our_learner, save_results
from robustqa.api.jobs.finetune import FinetuneSettings
from robustqa.api.recipes import resolve
from robustqa.data.examples import Example
from robustqa.data.folders import Datasets
from robustqa.meta.learner import Learner
from robustqa.reports.intervals import gain_text, mean_with_interval
from robustqa.reports.tables import table
from robustqa.training.adapting.fitting import restored_after, start_training
from robustqa.training.adapting.holdout import deal_folds, split
from robustqa.training.evaluation import predict, prepare
from robustqa.training.settings import Recipe

_FOLDS = 2


class Candidate(NamedTuple):
    train_layers: int
    num_epochs: int
    lr: float

    def __str__(self) -> str:
        return f"{self.train_layers} layers, {self.num_epochs} epochs, {self.lr:g}"


# Layers times epochs is at most six, so none costs much more than another, in training or in validation.
CANDIDATES = [Candidate(*each) for each in [(2, 3, 1e-4), (2, 3, 3e-5), (3, 2, 1e-4), (4, 1, 1e-4), (6, 1, 6e-5)]]


def held_out_f1(
    learner: Learner, recipe: Recipe, training: Datasets[Example], held_out: Datasets[Example]
) -> dict[str, float]:
    """By question id, after the steps that `robustqa finetune` would make. The learner is left as it was."""
    with restored_after(learner, recipe.train_layers):
        trainer = start_training(learner, training, recipe)
        list(trainer.steps())
        trainer.refresh_heads()
        return {
            example.id: learner.task.credit(example, prediction)
            for name, predictions in predict(learner, prepare(learner.task, held_out)).items()
            for example, prediction in zip(held_out[name], predictions, strict=True)
        }


def cross_validated(learner: Learner, recipe: Recipe, datasets: Datasets[Example]) -> dict[str, list[float]]:
    """Each question's F1, from the model that was not trained on its passage."""
    folds = {name: deal_folds(examples, _FOLDS, seed=0) for name, examples in datasets.items()}
    f1: dict[str, float] = {}
    for number in range(_FOLDS):
        sides = {name: split(examples, folds[name][number]) for name, examples in datasets.items()}
        f1 |= held_out_f1(learner, recipe, *({name: pair[side] for name, pair in sides.items()} for side in (0, 1)))
    return {name: [round(f1[example.id], 1) for example in examples] for name, examples in datasets.items()}


def f1_table(f1: Mapping[str, Mapping[str, Sequence[float]]], datasets: Datasets[Example]) -> str:
    groups = [example.group for examples in datasets.values() for example in examples]
    pooled = {candidate: np.concatenate([scores[name] for name in datasets]) for candidate, scores in f1.items()}
    first = next(iter(pooled.values()))
    rows = [["held-out F1", *datasets, "pooled", "over the first (95%)"]]
    for candidate, own in pooled.items():
        means = [*(fmean(f1[candidate][name]) for name in datasets), own.mean()]
        gain = "" if own is first else gain_text(*mean_with_interval(list(own - first), groups))
        rows.append([candidate, *(f"{mean:.1f}" for mean in means), gain])
    return table(rows)


def main(arguments: Sequence[str] | None = None) -> None:
    options = argument_parser(__doc__).parse_args(arguments)
    preset = resolve(FinetuneSettings, {"preset": ["cpu"], "data_dir": options.data_dir})
    datasets = {name: examples_in(preset.train_folder, name) for name in preset.train_datasets.split(",")}
    path = options.results_dir / "preset_tuning.json"
    f1 = json.loads(path.read_text())["f1"] if path.exists() else {}
    learner = our_learner(options.model, options.precision)
    for candidate in CANDIDATES:
        if str(candidate) not in f1:
            f1[str(candidate)] = cross_validated(learner, preset.model_copy(update=candidate._asdict()), datasets)
            save_results(path, options.precision, {"f1": f1})
    print(f1_table(f1, datasets))


if __name__ == "__main__":
    main()
