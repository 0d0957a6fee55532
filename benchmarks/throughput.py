"""Windows a second in training and inference: ours against the two references, on the same windows."""

import random
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from benchmarks.harness import examples_in, in_fresh_process, our_learner, race, timed
from benchmarks.references import BATCH_SIZE, Reference
from robustqa.cli.processes import tune_process_memory
from robustqa.encoder.hardware import Hardware
from robustqa.encoder.kernels import OneDnnLinear
from robustqa.meta.features import Features
from robustqa.meta.inference import logits_by_example
from robustqa.runtime.qa.windows import Window
from robustqa.tasks.qa.examples import QAExample
from robustqa.tasks.qa.spec import IN_DOMAIN, OUT_OF_DOMAIN
from robustqa.tasks.qa.task import QATask
from robustqa.training.checkpoint import load_learner
from robustqa.training.settings import Recipe
from robustqa.training.trainer import Trainer

ROUNDS, BATCHES_PER_ROUND = 3, 3
CONTENDERS = ("course", "stock", "ours")


def training(options: Namespace) -> dict[str, Any]:
    """Whole batches are taken from the sorted data, so the stock recipe pads as little as in a full epoch."""
    task, config = _task_and_config(options.model)
    examples = random.Random(0).sample(examples_in(options.data_dir / "indomain_train", IN_DOMAIN), 2000)
    features = task.features(examples)
    windows = sorted(features.rows(range(len(features))), key=len)
    count = ROUNDS * BATCHES_PER_ROUND
    firsts = [int((index + 0.5) / count * (len(windows) - BATCH_SIZE)) for index in range(count)]
    jobs = [
        [window for first in firsts[turn::ROUNDS] for window in windows[first:][:BATCH_SIZE]] for turn in range(ROUNDS)
    ]
    contenders = {name: partial(_trainer, name, options.model, options.precision) for name in CONTENDERS}
    size = BATCHES_PER_ROUND * BATCH_SIZE
    results = race(contenders, windows[:: len(windows) // size][-size:], jobs)
    return _rates(results, [window for job in jobs for window in job], 3, config, options.precision)


def inference(options: Namespace) -> dict[str, Any]:
    """From text to answers, on all of oodomain_val. The course recipe's answers are the plain fp32 ones."""
    task, config = _task_and_config(options.model)
    examples = examples_in(options.data_dir / "oodomain_val", OUT_OF_DOMAIN)
    contenders = {name: partial(_answerer, name, options.model, options.precision) for name in CONTENDERS}
    results = race(contenders, examples[::20], [examples[turn::ROUNDS] for turn in range(ROUNDS)])
    features = task.features(examples)
    rates = _rates(results, features.rows(range(len(features))), 1, config, options.precision)
    spans = {name: np.concatenate(result["outputs"]) for name, result in results.items()}
    for name in CONTENDERS:
        rates[name]["differ_from_fp32"] = float((spans[name] != spans["course"]).any(1).mean())
    return rates


def matrix_product_peak(precision: str) -> float:
    """The best FLOP/s of any library here, on the encoder's largest product."""
    tune_process_memory()
    layer = OneDnnLinear(768, 3072, bias=False, dtype=torch.bfloat16 if precision == "bf16" else torch.float32)
    rates = []
    with torch.no_grad():
        for rows in (512, 1024, 2048, 4096):
            tokens = torch.randn(rows, 768).to(layer.weight)
            for product in (layer, partial(functional.linear, weight=layer.weight)):
                rates += [2 * rows * layer.weight.numel() / timed(product, tokens)[0] for _ in range(15)]
    return max(rates)


def _task_and_config(model: str) -> tuple[Any, Any]:
    learner = load_learner(model, QATask, Hardware.choose("cpu"), {})
    return learner.task, learner.encoder.backbone.config


def _trainer(name: str, model: str, precision: str) -> Callable[[Sequence[Window]], None]:
    if name != "ours":
        return Reference(model, name == "course", precision).train
    # One trainer lasts through all jobs, as the references' optimisers do. An epoch of it is one job.
    job: list[Window] = []
    zeros = np.zeros(BATCHES_PER_ROUND * BATCH_SIZE, dtype=int)
    recipe = Recipe(mode="baseline", num_epochs=ROUNDS + 1, batch_size=BATCH_SIZE)
    trainer = Trainer(
        our_learner(model, precision, "cpu"), {"all": Features(job.__getitem__, zeros, zeros, zeros)}, recipe
    )

    def train(windows: Sequence[Window]) -> None:
        job[:] = windows
        for _ in range(BATCHES_PER_ROUND):
            trainer.step()

    return train


def _answerer(name: str, model: str, precision: str) -> Callable[[Sequence[QAExample]], list[tuple[int, int]]]:
    if name == "ours":
        learner = our_learner(model, precision, "cpu")
        task: Any = learner.task
        by_example: Any = partial(logits_by_example, learner)
    else:
        task, _ = _task_and_config(model)
        by_example = partial(_reference_logits, Reference(model, name == "course", precision))

    def answer(examples: Sequence[QAExample]) -> list[tuple[int, int]]:
        outputs = zip(examples, by_example(task.features(examples)), strict=True)
        return [(span.start, span.end) for span in (task.predict(example, *output) for example, output in outputs)]

    return answer


def _reference_logits(
    reference: Reference, features: Features[Window]
) -> list[tuple[list[Window], list[torch.Tensor]]]:
    logits = reference.logits(features.rows(range(len(features))))
    owned = (np.flatnonzero(features.owners == owner) for owner in np.unique(features.owners))
    return [(features.rows(indices), [logits[index] for index in indices]) for indices in owned]


def _rates(
    results: dict[str, Any], windows: Sequence[Window], passes: int, config: Any, precision: str
) -> dict[str, Any]:
    """`passes` is the work in forward passes: a backward pass costs two. Padding is not counted as work."""
    width = config.hidden_size
    flops = (
        passes * config.num_hidden_layers * sum(24 * width**2 * len(row) + 4 * width * len(row) ** 2 for row in windows)
    )
    peak = in_fresh_process(matrix_product_peak, precision)
    rates: dict[str, Any] = {"windows": len(windows), "tokens": sum(map(len, windows)), "peak_gflops": peak / 1e9}
    for name, result in results.items():
        seconds = sum(result["seconds"])
        rates[name] = {
            "seconds": result["seconds"],
            "windows_per_second": len(windows) / seconds,
            "share_of_peak": flops / seconds / peak,
            "peak_gb": result["peak_gb"],
        }
    return rates
