"""`robustqa demo`: the whole pipeline on the sample that ships in the package."""

from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from robustqa.cli.evaluate import evaluate
from robustqa.cli.flags import DemoFlags, EvaluateFlags, FinetuneFlags, TrainFlags
from robustqa.cli.presets import resolve
from robustqa.cli.train import report, train

NOTICE = "This is a demonstration on a small model-written sample, not a benchmark."
_SOURCES, _TARGETS = "almanac,bulletin", "repairs,recipes"


def run(flags: DemoFlags, given: Mapping[str, Any]) -> None:
    shared = {
        "data_dir": str(files("robustqa.data") / "sample"),
        "save_dir": flags.save_dir,
        "preset": ["cpu"],
        "batch_size": 8,
    }
    print(f"{NOTICE}\n\n1. Meta-training on two source domains", flush=True)
    source = {"model": flags.model, "run_name": "demo", "train_datasets": _SOURCES, "max_steps": 10}
    training = resolve(TrainFlags, shared | source)
    trained = train(training)
    print(f"{report(training, trained)}\n\n2. Fine-tuning on two new domains", flush=True)
    target = {"model": str(trained.path), "run_name": "demo-finetuned", "train_datasets": _TARGETS, "max_steps": 30}
    finetuning = resolve(FinetuneFlags, shared | target)
    finetuned = train(finetuning)
    print(f"{report(finetuning, finetuned)}\n\n3. Answering unlabelled questions", flush=True)
    evaluate(
        resolve(
            EvaluateFlags,
            shared | {"save_dir": finetuned.path, "eval_datasets": _TARGETS, "sub_file": "submission.csv"},
        )
    )
    print(f"Predictions: {finetuned.path / 'test_submission.csv'}\n\n{NOTICE}")
