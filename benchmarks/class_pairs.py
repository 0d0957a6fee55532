"""What a classifier's generator does on GLUE's validation rows: its head, the inner step, and a wrong support set."""

from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import cast

import numpy as np

from benchmarks.harness import argument_parser, save_results
from robustqa.api.loading import load_model
from robustqa.api.recipes import resolve
from robustqa.api.settings import FewShotSettings
from robustqa.data import Datasets, Example
from robustqa.data.folders import read_datasets
from robustqa.meta.episodes import Episode
from robustqa.meta.features import Features
from robustqa.meta.learner import Learner
from robustqa.reports.intervals import gain_text, macro_mean_with_interval
from robustqa.reports.tables import table
from robustqa.tasks.classification.episodes import class_pair_task
from robustqa.tasks.classification.rows import TextRow
from robustqa.tasks.classification.spec import CLASSIFICATION, GLUE
from robustqa.training.runs.probe import query_loss_before_and_after

BATCH_SIZE = 10
Losses = dict[str, list[tuple[float, float, float]]]  # by dataset: own support, then one step; a wrong support


def two_way(learner: Learner, features: Features[TextRow], rng: np.random.Generator) -> Episode:
    """Its classes are 0 and 1 in a random order, so that any episode's head can answer any other's query."""
    episode = learner.task.episode(class_pair_task({None: features}, rng), BATCH_SIZE, 1, rng)
    batches = cast(list[list[TextRow]], [episode.first, *episode.steps, episode.query])
    order = rng.permutation(sorted({row.label for row in batches[0]})).tolist()
    first, step, query = ([replace(row, label=order.index(row.label)) for row in rows] for rows in batches)
    return Episode([*first], [[*step]], [*query])


def query_losses(learner: Learner, examples: Datasets[Example], count: int) -> Losses:
    learner.prepare_for([each for own in examples.values() for each in own], generated=True)  # labels may be new to it
    datasets = {name: learner.task.features(own) for name, own in examples.items()}
    rng = np.random.default_rng(0)
    drawn = {name: [two_way(learner, features, rng) for _ in range(count)] for name, features in datasets.items()}
    names = list(drawn)
    return {
        name: [
            (
                *query_loss_before_and_after(learner, own, 0),
                query_loss_before_and_after(learner, Episode(wrong.first, [], own.query), 0)[0],
            )
            for own, wrong in zip(drawn[name], drawn[other], strict=True)
        ]
        for name, other in zip(names, np.roll(names, len(names) // 2).tolist(), strict=True)
    }


def row_of(losses: Losses) -> list[str]:
    def change(column: int) -> str:
        by_dataset = [([each[column] - each[0] for each in own], range(len(own))) for own in losses.values()]
        return gain_text(*macro_mean_with_interval(by_dataset), digits=3)

    return [*(f"{fmean(each[0] for each in own):.2f}" for own in losses.values()), change(1), change(2)]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--episodes", type=int, default=16)
    options = parser.parse_args()
    examples = read_datasets(options.data_dir / "glue_val", GLUE.split(","), CLASSIFICATION.examples)
    found = {}
    for run in options.runs:
        flags = {"model": str(run), "triplet_weight": 0, "precision": options.precision}
        learner = load_model(resolve(FewShotSettings, flags))
        learner.encoder.train_only(0)
        found[run.name] = query_losses(learner, examples, options.episodes)
    save_results(options.results_dir / "class_pairs.json", options.precision, {"losses": found})
    header = ["query loss", *examples, "the inner step (95%)", "a wrong support (95%)"]
    print(table([header, *([name, *row_of(losses)] for name, losses in found.items())]))


if __name__ == "__main__":
    main()
