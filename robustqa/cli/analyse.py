"""`robustqa analyse`."""

import random
from collections.abc import Mapping
from typing import Any

from robustqa.cli.few_shot import load_ours, task_folder
from robustqa.cli.flags import AnalyseFlags
from robustqa.cli.outputs import require_writable_file
from robustqa.data.json_files import write_json
from robustqa.data.leopard import read_eval, read_split
from robustqa.errors import InputError
from robustqa.reports.tables import table

SHOTS = 16
_DATASETS = {"books": "rating_books", "kitchen": "rating_kitchen"}


def run(flags: AnalyseFlags, given: Mapping[str, Any]) -> None:
    require_writable_file(flags.output)
    if flags.output.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--output {flags.output}: expected a name that ends in .png, .svg or .pdf")
    folders = {name: task_folder(flags, task) for name, task in _DATASETS.items()}
    splits = {name: read_split(folder, SHOTS, 0) for name, folder in folders.items()}
    training = {name: random.Random(flags.seed).sample(rows, min(SHOTS, len(rows))) for name, rows in splits.items()}
    queries = {name: read_eval(folder, flags.eval_rows) for name, folder in folders.items()}

    from robustqa.classification.analysis import analyse
    from robustqa.reports.embedding_plot import plot_encodings

    panels, figures = {}, {}
    for weight in flags.triplet_weights:
        learner, recipe_for = load_ours(flags.model_copy(update={"triplet_weight": weight}), given)
        panels[f"λ = {weight:g}"] = analysis = analyse(learner, training, queries, recipe_for(2 * SHOTS))
        figures[f"{weight:g}"] = analysis.figures(flags.seed)
    flags.output.parent.mkdir(parents=True, exist_ok=True)
    plot_encodings(panels, flags.output, flags.seed)
    write_json(flags.output.with_suffix(".json"), figures)
    rows = [[weight, *(f"{value:.3f}" for value in found.values())] for weight, found in figures.items()]
    print(table([["triplet weight", "AMI with the dataset (higher is better)", "with the rating (lower)"], *rows]))
    print(f"Picture: {flags.output}")
