"""The four systems of the QA report, each trained in-domain and then fine-tuned."""

from typing import Any

from robustqa.api import job, resolve
from robustqa.api.jobs.finetune import FinetuneSettings, finetune
from robustqa.api.jobs.train import read_to_train, train
from robustqa.api.runs import TrainSettings
from robustqa.api.settings import Folder, Names
from robustqa.errors import InputError
from robustqa.reports.comparison import comparison_table
from robustqa.settings import flag_name
from robustqa.tasks.qa.spec import OUT_OF_DOMAIN
from robustqa.tasks.spec import SHARED_PRESETS

SYSTEMS: dict[str, dict[str, Any]] = {mode: {"mode": mode} for mode in ("baseline", "single", "multi")}
SYSTEMS["baseline"]["head"] = None
SYSTEMS["large"] = {"mode": "multi", **SHARED_PRESETS["large"].stages["any"]}


class ExperimentSettings(TrainSettings):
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
        raise InputError(f"{flag_name(refused[0])}: not for `experiment`; use it with one run")
    if settings.task != "qa":
        raise InputError("`experiment` is for QA; `benchmark` compares classifiers")
    first = {name: settings.given[name] for name in settings.given.keys() & TrainSettings.model_fields}
    data: dict[str, Any] = {"train_dir": settings.finetune_dir, "val_dir": settings.finetune_val_dir}
    second = first | data | {"train_datasets": settings.finetune_datasets}
    read_to_train(resolve(TrainSettings, first))
    read_to_train(resolve(FinetuneSettings, second))
    prefix, finetuned = f"{settings.run_name}-" if "run_name" in first else "", []
    for name, system in SYSTEMS.items():
        trained = train(**first | system | {"run_name": f"{prefix}{name}"})
        own: dict[str, Any] = {"run_name": f"{prefix}{name}-finetuned", "model": trained}
        finetuned.append(finetune(**second | system | own))
    return comparison_table([run.path for run in finetuned])
