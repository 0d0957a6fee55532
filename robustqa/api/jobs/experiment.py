"""The four systems of the QA report, each trained in-domain and then fine-tuned."""

from typing import Any

from robustqa.api.jobs.finetune import FinetuneSettings, finetune
from robustqa.api.jobs.train import read_to_train, train
from robustqa.api.logs import job
from robustqa.api.recipes import resolve
from robustqa.api.runs import TrainSettings
from robustqa.api.settings import Folder, Names
from robustqa.errors import InputError
from robustqa.reports.comparison import comparison_table
from robustqa.tasks.qa.spec import OUT_OF_DOMAIN
from robustqa.tasks.spec import SHARED_PRESETS

SYSTEMS: dict[str, dict[str, Any]] = {
    "baseline": {"mode": "baseline"},
    "single": {"mode": "single"},
    "multi": {"mode": "multi"},
    "large": {"mode": "multi", **SHARED_PRESETS["large"].stages["any"]},
}


class ExperimentSettings(TrainSettings):
    title = "Data and output"

    finetune_dir: Folder | None = None
    """Fine-tuning data (default: oodomain_train in --data-dir)."""
    finetune_val_dir: Folder | None = None
    """Its validation data (default: oodomain_val in --data-dir)."""
    finetune_datasets: Names = OUT_OF_DOMAIN
    """Files in those two folders."""


@job()
def experiment(**flags: Any) -> str:
    """Train and fine-tune baseline, single, multi and large, and give one table.

    --model and the data flags of `train` are for the first stage. Other flags apply to both.
    """
    settings = resolve(ExperimentSettings, flags)
    if refused := sorted({"mode", "resume", "do_eval", "sub_file"} & settings.given.keys()):
        raise InputError(f"--{refused[0].replace('_', '-')}: not for `experiment`; use it with one run")
    if settings.task != "qa":
        raise InputError("`experiment` is for QA; `benchmark` compares classifiers")
    first = {
        name: value for name, value in settings.given.items() if name in TrainSettings.model_fields.keys() - {"config"}
    }
    data = {"train_dir": settings.finetune_dir, "val_dir": settings.finetune_val_dir}
    second = first | data | {"train_datasets": settings.finetune_datasets}
    read_to_train(resolve(TrainSettings, first))
    read_to_train(resolve(FinetuneSettings, second))
    prefix, finetuned = f"{settings.run_name}-" if "run_name" in first else "", []
    for name, system in SYSTEMS.items():
        trained = train(**first | system | {"run_name": f"{prefix}{name}"})
        finetuned.append(
            finetune(None, **second | system | {"run_name": f"{prefix}{name}-finetuned", "model": trained}).path
        )
    return comparison_table(finetuned)
