"""Seconds of the main jobs on a GPU, with the model loaded and warm. Run it on an idle machine."""

import csv
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from benchmarks.domains.data import Domain
from benchmarks.harness import argument_parser, examples_in, our_learner, save_results, timed
from benchmarks.qa_rows import row_of
from robustqa import Extractor, Reader
from robustqa.tasks.qa.spec import IN_DOMAIN, OUT_OF_DOMAIN
from robustqa.training.settings import Recipe
from robustqa.training.trainer import Trainer


def measured(load: Callable[[], Any], job: str, *arguments: Any) -> dict[str, float]:
    """The second of two runs. Every job waits for its results, so none is still queued."""
    torch.cuda.reset_peak_memory_stats()
    _, seconds = (timed(getattr(load(), job), *arguments)[0] for _ in range(2))
    return {"seconds": round(seconds, 3), "gpu_gb": round(torch.cuda.max_memory_allocated() / 1e9, 1)}


def reading(options: Namespace) -> dict[str, Any]:
    reader = partial(Reader.from_pretrained, precision=options.precision)
    asked = list(map(row_of, examples_in(options.data_dir / "qa" / "oodomain_val", OUT_OF_DOMAIN)))
    results = {f"answer {len(asked)} questions": measured(reader, "answer_batch", asked)}
    for shots in (16, 127):
        rows = list(map(row_of, Domain.read(options.data_dir / "qa", "duorc").shots(shots, 1)))
        results[f"adapt to {shots} of DuoRC"] = measured(reader, "adapt", rows)
    return results


def filling(options: Namespace) -> dict[str, Any]:
    extractor, results = partial(Extractor.from_pretrained, precision=options.precision), {}
    for name in ("cinema", "contracts"):
        with (options.data_dir / "fields" / "sheets" / f"{name}_train.csv").open(encoding="utf-8") as file:
            results[f"fit 16 rows of {name}"] = measured(extractor, "fit", list(csv.DictReader(file))[:16])
    return results


def meta_training(options: Namespace) -> dict[str, Any]:
    learner = our_learner(options.model, options.precision)
    features = learner.task.features(examples_in(options.data_dir / "qa" / "indomain_val", IN_DOMAIN))
    trainer = Trainer(learner, {"all": features}, Recipe(max_steps=100))
    return {"a default meta-update": measured(lambda: trainer, "step")}


def main() -> None:
    parser = argument_parser(__doc__)
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no CUDA device")
    results = reading(options) | filling(options) | meta_training(options)
    save_results(options.results_dir / "gpu_speed.json", options.precision, results)
    print(results)


if __name__ == "__main__":
    main()
