"""Choose how a classifier adapts, on the two tuning tasks alone. Recipes are JSON objects of fine-tuning flags."""

import argparse
import json
import time
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean

from robustqa.api.loading import for_model, load_model
from robustqa.api.recipes import resolve
from robustqa.api.settings import FewShotSettings
from robustqa.cli.processes import tune_process_memory
from robustqa.tasks.classification.few_shot import adapted
from robustqa.tasks.classification.splits import read_eval, read_split
from robustqa.training.settings import Recipe

TASKS = ("scitail", "sentiment_electronics")


def _always(recipe: Recipe, examples: object) -> Recipe:
    return recipe


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("recipes", nargs="+", type=json.loads)
    parser.add_argument("--data-dir", type=Path, default=Path("datasets/leopard"))
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--shots", type=int, nargs="+", default=[4, 16])
    parser.add_argument("--eval-rows", type=int, default=200)
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results" / "few_shot_tuning.jsonl")
    options = parser.parse_args()
    tune_process_memory()
    for flags in options.recipes:
        learner = load_model(settings := resolve(FewShotSettings, {"model": options.model, **flags}))
        recipe = Recipe(**for_model(settings, learner, []).model_dump(include=set(Recipe.model_fields)))
        method, started = adapted(learner, partial(_always, recipe)), time.monotonic()
        scores = {}
        for task, shots in product(TASKS, options.shots):
            queries = read_eval(options.data_dir / task, options.eval_rows)
            splits = (read_split(options.data_dir / task, shots, split) for split in range(options.splits))
            pairs = (pair for split in splits for pair in zip(method(split, queries), queries, strict=True))
            scores[f"{task}_{shots}"] = round(100 * fmean(label == each.label for label, each in pairs), 1)
        line = {"model": options.model, "flags": flags, "mean": round(fmean(scores.values()), 1), **scores}
        print(json.dumps(line), f"{time.monotonic() - started:.0f} s", flush=True)
        with options.results.open("a") as file:
            whole = {
                "text_vector": learner.task.saved_options()["text_vector"],
                "splits": options.splits,
                "eval_rows": options.eval_rows,
                "recipe": recipe.model_dump(exclude_defaults=True),
            }
            file.write(json.dumps(line | whole) + "\n")


if __name__ == "__main__":
    main()
