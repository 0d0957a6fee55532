"""Named sets of flags. A flag beats a preset, a later preset an earlier one, and a preset a default."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from robustqa.cli.flags import SQUAD_MODEL
from robustqa.errors import InputError, describe
from robustqa.training.settings import FAST_FINETUNING, Settings

F = TypeVar("F", bound=Settings)

_SMALL_EPISODES = {"inner_steps": 3, "tasks_per_update": 3}
_LARGE = {"projection_layers": 6}
_REPORT = {"mlp_init": "xavier", "step_size_lr": 0, "update": "episodes"}

PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "cpu": {
        "train": {"model": SQUAD_MODEL, "train_layers": 2, "lr": 1e-4, "batch_size": 8, "max_examples": 14_400}
        | _SMALL_EPISODES,
        "finetune": FAST_FINETUNING | _SMALL_EPISODES,
    },
    "large": {"train": _LARGE, "finetune": _LARGE},
    "report": {"train": _REPORT, "finetune": _REPORT},
}


def resolve(flags_class: type[F], given: Mapping[str, Any]) -> F:
    """Check the given flags, and fill in the others."""
    flags = _validate(flags_class, given)
    presets = getattr(flags, "preset", [])
    chosen: dict[str, Any] = {}
    for preset in presets:
        chosen |= PRESETS[preset].get(getattr(flags, "command", ""), {})
    if "num_epochs" in given:
        chosen.pop("max_examples", None)  # a preset's budget must not cut short the epochs that were asked for
    if "report" in presets and "lr" in flags_class.model_fields:
        rate = _validate(flags_class, {**chosen, **given}).model_dump()["lr"]
        chosen |= {"inner_lr": rate, "head_lr": rate}  # the report has one rate for everything
    return _validate(flags_class, {**chosen, **given})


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
