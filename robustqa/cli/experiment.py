"""`robustqa experiment`: the four systems of the QA report, each trained in-domain and then fine-tuned."""

from collections.abc import Mapping
from typing import Any

from robustqa.cli.flags import ExperimentFlags, FinetuneFlags, TrainFlags
from robustqa.cli.presets import PRESETS, resolve
from robustqa.cli.train import read_checked, train
from robustqa.errors import InputError
from robustqa.reports.comparison import comparison_table

SYSTEMS: dict[str, dict[str, Any]] = {
    "baseline": {"mode": "baseline"},
    "single": {"mode": "single"},
    "multi": {"mode": "multi"},
    "large": {"mode": "multi", **PRESETS["large"]["train"]},
}
_NOT_APPLICABLE = {"mode", "resume", "do_eval", "sub_file"}


def run(flags: ExperimentFlags, given: Mapping[str, Any]) -> None:
    if refused := sorted(_NOT_APPLICABLE & given.keys()):
        raise InputError(f"--{refused[0].replace('_', '-')}: not for `experiment`; use it with one run")
    if flags.task != "qa":
        raise InputError("`experiment` is for QA; `benchmark` compares classifiers")
    first = {name: value for name, value in given.items() if name in TrainFlags.model_fields}
    second = first | {
        "train_dir": flags.finetune_dir,
        "val_dir": flags.finetune_val_dir,
        "train_datasets": flags.finetune_datasets,
    }
    read_checked(resolve(TrainFlags, first))
    read_checked(resolve(FinetuneFlags, second))
    prefix = f"{flags.run_name}-" if "run_name" in given else ""
    finetuned = []
    for name, system in SYSTEMS.items():
        trained = train(resolve(TrainFlags, first | system | {"run_name": f"{prefix}{name}"}))
        own = {"run_name": f"{prefix}{name}-finetuned", "model": str(trained.path)}
        finetuned.append(train(resolve(FinetuneFlags, second | system | own)).path)
    print(comparison_table(finetuned))
