"""The whole pipeline on the sample that ships in the package."""

from pathlib import Path
from typing import Any

from robustqa.api import job, resolve
from robustqa.api.jobs.finetune import finetune
from robustqa.api.jobs.train import train
from robustqa.api.settings import Folder, JobSettings, ModelName
from robustqa.data import SAMPLE
from robustqa.tasks.qa.spec import SQUAD_MODEL

NOTICE = "This is a demonstration on a small model-written sample, not a benchmark."
_SOURCES, _TARGETS = "almanac,bulletin", "repairs,recipes"


class DemoSettings(JobSettings):
    save_dir: Folder = Path("save")
    """The parent of the two run folders."""
    model: ModelName = SQUAD_MODEL
    """The model to start from."""


@job()
def demo(**flags: Any) -> str:
    """Run the whole pipeline on a small model-written sample. A demonstration, not a benchmark."""
    settings = resolve(DemoSettings, flags)
    shared: dict[str, Any] = {"data_dir": SAMPLE, "save_dir": settings.save_dir, "preset": "cpu", "batch_size": 8}
    trained = train(**shared, model=settings.model, run_name="demo", train_datasets=_SOURCES, max_steps=10)
    target: dict[str, Any] = {"train_datasets": _TARGETS, "eval_datasets": _TARGETS, "sub_file": "submission.csv"}
    tuned = finetune(**shared | target, model=trained, run_name="demo-finetuned", max_steps=30)
    return (
        f"{NOTICE}\n\n1. Meta-training on two source domains\n{trained}\n\n"
        f"2. Fine-tuning on two new domains\n{tuned}\n\n"
        f"3. Answering unlabelled questions\nPredictions: {tuned.path / 'test_submission.csv'}\n\n{NOTICE}"
    )
