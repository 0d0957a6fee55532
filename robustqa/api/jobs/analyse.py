"""The regularised LEOPARD paper's analysis."""

import random
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from robustqa.api import for_model, job, load_model, resolve
from robustqa.api.settings import FewShotSettings, Folder
from robustqa.data import require_writable, write_json
from robustqa.errors import InputError, missing_extra
from robustqa.reports.tables import table
from robustqa.tasks.classification.splits import read_eval, read_split, task_folder

SHOTS = 16
_DATASETS = {"books": "rating_books", "kitchen": "rating_kitchen"}


class AnalyseSettings(FewShotSettings):
    triplet_weights: list[Annotated[float, Field(ge=0, le=1)]] = Field(default_factory=lambda: [0.0, 0.5])
    """One classifier is fitted with each."""
    output: Folder = Path("save/analysis.png")
    """Where the picture goes. The figures go beside it, as JSON."""


@job()
def analyse(**flags: Any) -> str:
    """Whether a books-or-kitchen classifier's encodings follow the dataset or the rating: AMI and t-SNE."""
    settings = resolve(AnalyseSettings, flags)
    if settings.output.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--output {settings.output}: expected a name that ends in .png, .svg or .pdf")
    folders = {name: task_folder(settings.data_dir, task) for name, task in _DATASETS.items()}
    splits = {name: read_split(folder, SHOTS, 0) for name, folder in folders.items()}
    training = {name: random.Random(settings.seed).sample(rows, min(SHOTS, len(rows))) for name, rows in splits.items()}
    queries = {name: read_eval(folder, settings.eval_rows) for name, folder in folders.items()}
    for path in (settings.output, settings.output.with_suffix(".json")):
        require_writable(path, "--output")

    from robustqa.tasks.classification.few_shot import encode_after_fitting

    panels, figures = {}, {}
    for weight in settings.triplet_weights:
        learner = load_model(weighted := resolve(AnalyseSettings, flags | {"triplet_weight": weight}))
        analysis = encode_after_fitting(
            learner, training, queries, for_model(weighted, learner, [*chain(*training.values())])
        )
        panels[f"λ = {weight:g}"], figures[f"{weight:g}"] = analysis, analysis.figures(settings.seed)
    write_json(settings.output.with_suffix(".json"), figures)
    if not (missing := missing_extra("matplotlib")):
        from robustqa.reports.embedding_plot import plot_encodings

        plot_encodings(panels, settings.output, settings.seed)
    rows = [[weight, *(f"{value:.3f}" for value in found.values())] for weight, found in figures.items()]
    header = ["triplet weight", "AMI with the dataset (higher is better)", "with the rating (lower)"]
    return f"{table([header, *rows])}\nPicture: {missing or settings.output}"
