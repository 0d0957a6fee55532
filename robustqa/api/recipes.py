"""The one resolver. A later layer beats an earlier one: defaults, the model's own recipe, presets, config file, flags.

Defaults and presets are kept by stage: `any`, then `train`, `finetune`, `evaluate` or `predict`. Adapting to one small
dataset adds `adapt` after `finetune`, then `few` for few examples, any stages of the task's own, and `generator` for a
model that writes its head. A default under a stage and a head, such as `train leopard`, is for that head alone.
"""

import math
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from robustqa.api.settings import FewShotSettings, JobSettings, ModelSettings
from robustqa.data import TextFile, list_columns, open_table, parse_json, validated
from robustqa.errors import InputError, Location, describe, reported_as
from robustqa.settings import flag_name
from robustqa.tasks.registry import TASKS
from robustqa.tasks.spec import Spec, Stages
from robustqa.training.models.source import task_of

S = TypeVar("S", bound=JobSettings)
FEW_EXAMPLES = 32
RECIPE_FILE = "recipe.json"
_NOT_IN_EVERY_RECORD = {"mix", "excerpt", "val_examples", "support_weight", "question_dropout", "dropout", "cuts"}
_EVERY_TASK: Stages = {"finetune": {"head_examples": None}, "generator": {"mode": "single"}}


def resolve(kind: type[S], flags: Mapping[str, Any], own: Mapping[str, Any] = {}, examples: float = math.inf) -> S:
    """Check the flags and fill in the rest. `own` is the loaded model's recipe; `examples` counts the data."""
    config = _read_config(kind, path) if (path := getattr(_checked(kind, flags), "config", None)) else {}
    settings = _checked(kind, given := {**config, **flags})
    layers: dict[str, Mapping[str, Any]] = {}
    if isinstance(settings, ModelSettings):
        spec, stages = TASKS[own.get("task") or _choose_task(settings, given)], ["any", *settings.stages]
        if refused := _foreign(settings, spec):
            raise InputError(f"{flag_name(refused[0])}: not for the task {spec.name}")
        few = ["few"] if "adapt" in stages and examples <= FEW_EXAMPLES else []
        # `benchmark` scores the model that it is given, so its default stays a plain encoder.
        said = {"model": True, **given} if isinstance(settings, FewShotSettings) else given
        few += spec.more_stages(said, own) if "adapt" in stages else []
        head = given.get("head") or own.get("head")
        generator = ["generator"] if "adapt" in stages and head else []
        of_head = [f"{stage} {head}" for stage in stages]
        layers["defaults"] = {"task": spec.name} | _at(stages + few + of_head, _EVERY_TASK, spec.defaults)
        if "num_epochs" in given:
            layers["defaults"] = {name: value for name, value in layers["defaults"].items() if name != "max_steps"}
        layers["model"] = {**own} | _at(generator, _EVERY_TASK, spec.defaults)
        layers |= _preset_layers(spec, getattr(settings, "preset", []), stages + few, given)
        if [layer["mode"] for layer in (*layers.values(), given) if "mode" in layer][-1:] == ["baseline"]:
            for title in ("defaults", "model"):  # it writes no head, so only one that is asked for is a contradiction
                layers[title] = {name: value for name, value in layers[title].items() if name != "head"}
    known = {name: value for layer in layers.values() for name, value in layer.items() if name in kind.model_fields}
    layers |= {"config": _whole_epochs(config), "flags": _whole_epochs(flags)}
    settings = _checked(kind, {**known, **layers["config"], **layers["flags"]})
    settings._layers = layers
    return settings


def _at(stages: Sequence[str], *tables: Stages) -> dict[str, Any]:
    return {name: value for stage in stages for table in tables for name, value in table.get(stage, {}).items()}


def _preset_layers(spec: Spec, names: Sequence[str], stages: Sequence[str], given: Mapping[str, Any]) -> Stages:
    """A preset's value may be a function of all else that was asked for."""
    last_mentions = reversed(dict.fromkeys(reversed(names)))
    layers = {f"preset {name}": _at(stages, spec.presets[name].stages) for name in last_mentions}
    asked = {name: value for layer in (*layers.values(), given) for name, value in layer.items() if not callable(value)}
    return {title: {n: v(asked) if callable(v) else v for n, v in layer.items()} for title, layer in layers.items()}


def _whole_epochs(given: Mapping[str, Any]) -> Mapping[str, Any]:
    """Bounds from an earlier layer must not change the epochs that were asked for."""
    return {"max_examples": None, "min_steps": 0, **given} if "num_epochs" in given else given


def _read_config(kind: type[JobSettings], path: Path) -> dict[str, Any]:
    path = path / RECIPE_FILE if path.is_dir() else path
    with reported_as(lambda cause: f"{path}: {cause}"):
        text = TextFile.open(path, gzipped=False).read()
        content = parse_json(text, str(path)) if path.suffix.lower() == ".json" else tomllib.loads(text)
        pairs = validated(content, dict[str, Any], str(path)).items()
        config = {name.replace("-", "_"): None if value == "null" else value for name, value in pairs}
    if "config" in config:
        raise InputError(f"{path}: config: a config file cannot name another")
    _checked(kind, config, f"{path}: ")
    return as_recorded(kind, config) if path.name == RECIPE_FILE and {"task", "seed"} <= config.keys() else config


def as_recorded(kind: type[JobSettings], recorded: Mapping[str, Any]) -> dict[str, Any]:
    """A run's settings. Those that its release lacked are off, whatever today's presets say."""
    off = {name: field.default for name, field in kind.model_fields.items() if name in _NOT_IN_EVERY_RECORD}
    return {**off, **recorded}


def _foreign(settings: ModelSettings, spec: Spec) -> list[str]:
    """The presets, and the flags that are not at their default, that only other tasks have."""
    fields, others = type(settings).model_fields, set().union(*(other.flags for other in TASKS.values())) - spec.flags
    presets = [f"preset {name}" for name in getattr(settings, "preset", []) if name not in spec.presets]
    return presets + sorted(name for name in others & fields.keys() if getattr(settings, name) != fields[name].default)


def _choose_task(settings: ModelSettings, given: Mapping[str, Any]) -> str:
    """The first to say: --task, the checkpoint, a preset or flag that only one task has, the file's columns."""
    if "task" in given or isinstance(settings, FewShotSettings):
        return settings.task
    model = settings.model or ("evaluate" in settings.stages and getattr(settings, "save_dir", ""))
    if model and (task := task_of(model)) in TASKS:
        return str(task)
    able = [spec for spec in TASKS.values() if not _foreign(settings, spec)] or [settings.spec]
    file = getattr(settings, "file", None)
    if len(able) == 1 or not (file and file.is_file()):
        return able[0].name
    table = open_table(file, settings, lambda names: any(spec.recognises(names, settings) for spec in able))
    if "predict" not in settings.stages and (claimed := [spec for spec in able if spec.claims(table, settings)]):
        return claimed[0].name
    found = [spec for spec in able if not table.columns or spec.recognises(table.columns, settings)]
    if found or len(able) < len(TASKS):
        return (found or able)[0].name
    ways = dict.fromkeys(
        ", ".join(f"--{role}-column" for role in spec.roles if role != "fields") for spec in TASKS.values()
    )
    raise table.error(f"{list_columns(table)}; name them with {'; or with '.join(ways)}")


def _checked(kind: type[S], values: Mapping[str, Any], source: str = "") -> S:
    def name_flag(location: Location) -> str:
        name = str(location[0]) if location else ""
        if name not in kind.model_fields:
            return name
        value = values.get(name, "")
        return f"{flag_name(name)} {','.join(map(str, value)) if isinstance(value, list) else value}".strip()

    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise InputError(source + describe(error, name_flag)) from None
