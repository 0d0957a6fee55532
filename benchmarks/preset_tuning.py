"""Choose the fine-tuning rate of `--preset cpu` on the training files: each half of the passages scores the other.

A repeated command runs only the rates that its result file lacks.
"""

import json
from argparse import Namespace
from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from benchmarks.harness import argument_parser, examples_in, our_learner, save_results
from robustqa.cli.flags import FinetuneFlags
from robustqa.cli.presets import resolve
from robustqa.data.folders import Datasets
from robustqa.data.records import Example
from robustqa.meta.learner import Learner
from robustqa.reports.intervals import gain_text, mean_with_interval
from robustqa.reports.tables import table
from robustqa.training.evaluation import predict, prepare
from robustqa.training.fitting import restored_after
from robustqa.training.folds import deal_folds, split
from robustqa.training.settings import Recipe
from robustqa.training.trainer import Trainer, trainable

_FOLDS = 2


def held_out_f1(
    learner: Learner, recipe: Recipe, training: Datasets[Example], held_out: Datasets[Example]
) -> dict[str, float]:
    """By question id, after the steps that `robustqa finetune` would make. The learner is left as it was."""
    with restored_after(learner, recipe.train_layers):
        prepared = prepare(learner.task, training)
        features = {name: trainable(name, held.examples, held.features) for name, held in prepared.items()}
        trainer = Trainer(learner, features, recipe)
        while trainer.steps_done < trainer.total_steps:
            trainer.step()
        trainer.refresh_heads()
        return {
            example.id: learner.task.credit(example, prediction)
            for name, predictions in predict(learner, prepare(learner.task, held_out)).items()
            for example, prediction in zip(held_out[name], predictions, strict=True)
        }


def cross_validated(learner: Learner, recipe: Recipe, datasets: Datasets[Example]) -> dict[str, list[float]]:
    """Each question's F1, from the model that was not trained on its passage."""
    folds = {name: deal_folds(examples, learner.hooks, _FOLDS, seed=0) for name, examples in datasets.items()}
    f1: dict[str, float] = {}
    for number in range(_FOLDS):
        sides = {name: split(examples, folds[name][number]) for name, examples in datasets.items()}
        f1 |= held_out_f1(learner, recipe, *({name: pair[side] for name, pair in sides.items()} for side in (0, 1)))
    return {name: [round(f1[example.id], 1) for example in examples] for name, examples in datasets.items()}


def rates_table(f1: Mapping[str, Mapping[str, Sequence[float]]], datasets: Datasets[Example]) -> str:
    pooled = {rate: np.concatenate([scores[name] for name in datasets]) for rate, scores in f1.items()}
    groups = [example.group for examples in datasets.values() for example in examples]
    first = next(iter(f1))
    rows = [["rate", *datasets, "pooled", f"over {first} (95%)"]]
    for rate, scores in f1.items():
        gain = "" if rate == first else gain_text(*mean_with_interval(list(pooled[rate] - pooled[first]), groups))
        rows.append(
            [rate, *(f"{fmean(held):.1f}" for held in (*map(scores.__getitem__, datasets), pooled[rate])), gain]
        )
    return table(rows)


def parse(arguments: Sequence[str] | None) -> Namespace:
    parser = argument_parser(__doc__)
    parser.add_argument("--rates", type=float, nargs="+", default=[1e-4, 3e-5, 1e-5])
    return parser.parse_args(arguments)


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse(arguments)
    preset = resolve(FinetuneFlags, {"preset": ["cpu"], "data_dir": options.data_dir})
    datasets = {name: examples_in(preset.train_folder, name) for name in preset.train_datasets.split(",")}
    path = options.results_dir / "preset_tuning.json"
    f1 = json.loads(path.read_text())["f1"] if path.exists() else {}
    learner = our_learner(options.model, options.precision)
    for rate in options.rates:
        if f"{rate:g}" not in f1:
            f1[f"{rate:g}"] = cross_validated(learner, preset.model_copy(update={"lr": rate}), datasets)
            save_results(path, options.precision, {"f1": f1})
    print(rates_table(f1, datasets))


if __name__ == "__main__":
    main()
