"""Named sets of flags. A flag beats a preset, a later preset an earlier one, and a preset a default."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from robustqa.classification import recipes
from robustqa.cli.flags import SQUAD_MODEL, FinetuneFlags
from robustqa.cli.tasks import choose_task, foreign_options
from robustqa.errors import InputError, describe
from robustqa.qa.recipes import RECOMMENDED
from robustqa.training.settings import FAST_FINETUNING, FULL_SCALE

F = TypeVar("F", bound=BaseModel)

_SMALL_EPISODES = {"inner_steps": 3, "tasks_per_update": 3}
_LARGE = {"projection_layers": 6}
_REPORT = {"mlp_init": "xavier", "step_size_lr": 0, "update": "episodes"}

PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "recommended": {"finetune": RECOMMENDED},
    "cpu": {
        "train": {"model": SQUAD_MODEL, "train_layers": 2, "lr": 1e-4, "batch_size": 8, "max_examples": 14_400}
        | _SMALL_EPISODES,
        "finetune": FAST_FINETUNING | _SMALL_EPISODES,
    },
    "large": {"train": _LARGE, "finetune": _LARGE},
    "report": {"train": _REPORT, "finetune": _REPORT},
    "full": {"train": {"batch_size": 16, "lr": 3e-5, "num_epochs": 3} | FULL_SCALE},
}
_BY_TASK = {
    "qa": PRESETS,
    "classification": {name: PRESETS[name] for name in ("large", "report")} | recipes.PRESETS,
}
_DEFAULTS = {"qa": {}, "classification": recipes.DEFAULTS}
_PRESETS_FOR_A_FILE = {"qa": ["recommended"], "classification": []}


def resolve(flags_class: type[F], given: Mapping[str, Any]) -> F:
    """Check the given flags, and fill in the others."""
    flags = _validate(flags_class, given)
    if "task" in flags_class.model_fields and "model" in flags_class.model_fields:
        given = {"task": choose_task(flags, given), **given}
        if isinstance(flags, FinetuneFlags) and flags.file and not {"model", "preset"} & given.keys():
            given = {"preset": _PRESETS_FOR_A_FILE[given["task"]], **given}
        flags = _validate(flags_class, given)
        _refuse_other_tasks_flags(flags, given["task"])
    defaults = _DEFAULTS[getattr(flags, "task", "qa")].get(getattr(flags, "command", ""), {})
    known = {name: value for name, value in defaults.items() if name in flags_class.model_fields}
    return _validate(flags_class, known | asked_for(flags, given))


def asked_for(flags: BaseModel, given: Mapping[str, Any]) -> dict[str, Any]:
    """What the presets and the given flags say, without any default."""
    task, presets = getattr(flags, "task", "qa"), getattr(flags, "preset", [])
    chosen: dict[str, Any] = {}
    for preset in presets:
        if preset not in _BY_TASK[task]:
            raise InputError(f"--preset {preset}: not for the task {task}")
        chosen |= _BY_TASK[task][preset].get(getattr(flags, "command", ""), {})
    if "num_epochs" in given:  # a preset's bounds must not change the epochs that were asked for
        chosen.pop("max_examples", None)
        chosen |= {"min_steps": 0} if "min_steps" in type(flags).model_fields else {}
    if "report" in presets and "lr" in type(flags).model_fields:
        rate = given.get("lr", chosen.get("lr", type(flags).model_fields["lr"].default))
        chosen |= {"lr": rate, "inner_lr": rate, "head_lr": rate}  # the report has one rate for everything
    return {**chosen, **given}


def _refuse_other_tasks_flags(flags: BaseModel, task: str) -> None:
    fields = type(flags).model_fields
    for name in foreign_options(task) & fields.keys():
        if getattr(flags, name) != fields[name].default:
            raise InputError(f"--{name.replace('_', '-')}: not for the task {task}")


def _validate(flags_class: type[F], values: Mapping[str, Any]) -> F:
    def name_flag(location: tuple[int | str, ...]) -> str:
        if not location:
            return ""
        name = str(location[0])
        value = values.get(name, "")
        return f"--{name.replace('_', '-')} {','.join(map(str, value)) if isinstance(value, list) else value}".strip()

    try:
        return flags_class.model_validate(values)
    except ValidationError as error:
        raise InputError(describe(error, name_flag)) from None
