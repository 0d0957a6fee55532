"""`Classifier.fit` on the five tasks that SetFit was measured on, at k = 8: accuracy, and seconds from a cold start."""

import argparse
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.harness import save_results, timed
from robustqa import Classifier
from robustqa.encoder.hardware import Hardware
from robustqa.tasks.classification.examples import TextExample
from robustqa.tasks.classification.splits import read_eval, read_split

TASKS = ("airline", "conll", "disaster", "political_audience", "political_bias")


def _columns(examples: list[TextExample]) -> tuple[list[Any], list[Any]]:
    texts = [each.first if each.second is None else (each.first, each.second) for each in examples]
    return texts, [each.label for each in examples]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--data-dir", type=Path, default=Path("datasets/leopard"))
    parser.add_argument("--splits", type=int, nargs="+", default=[1, 0, 2, 3, 4])
    options = parser.parse_args()
    fits: list[dict[str, Any]] = []
    for split in options.splits:
        for task in TASKS:
            classifier = Classifier(options.model)
            seconds, _ = timed(classifier.fit, *_columns(read_split(options.data_dir / task, 8, split)))
            accuracy = 100 * classifier.score(*_columns(read_eval(options.data_dir / task, 500)))
            fits.append({"task": task, "split": split, "accuracy": round(accuracy, 1), "seconds": round(seconds, 1)})
        own = fits[-len(TASKS) :]
        means = (fmean(fit[name] for fit in own) for name in ("accuracy", "seconds"))
        print("split {}: {:.1f} in {:.1f} s a fit".format(split, *means), [fit["accuracy"] for fit in own], flush=True)
    path = Path(__file__).parent / "results" / "setfit_tasks.json"
    save_results(path, Hardware.choose("cpu").precision, {"model": options.model, "fits": fits})


if __name__ == "__main__":
    main()
