"""The one resolver. A later layer beats an earlier one: defaults, the model's own recipe, presets, config file, flags.

Defaults and presets are kept by stage: `any`, then `train`, `finetune`, `evaluate` or `predict`. Adapting to one small
dataset adds `adapt` after `finetune`, then `few` for few examples, and `generator` for a model that writes its head.
"""

import logging
import math
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import ValidationError

from robustqa.api.loading import task_options
from robustqa.api.settings import AdaptSettings, DataSettings, FewShotSettings, JobSettings, ModelSettings
from robustqa.data.files.json_files import parse_json, validated
from robustqa.data.files.text_files import TextFile
from robustqa.data.formats.detection import open_table
from robustqa.data.tables.columns import list_columns
from robustqa.errors import InputError, Location, describe, reported_as
from robustqa.meta.settings import EpisodeSettings
from robustqa.tasks.registry import TASKS
from robustqa.tasks.spec import Spec, Stages
from robustqa.training.models.source import task_of
from robustqa.training.settings import Recipe

if TYPE_CHECKING:
    from robustqa.meta.learner import Learner

log = logging.getLogger(__name__)

S = TypeVar("S", bound=JobSettings)
FEW_EXAMPLES = 32
# What a fine-tuned model hands on to its next fine-tuning. Lengths, seeds and modes belong to one run.
CARRIED = ("lr", "head_lr", "train_layers", "batch_size", "mentions")
RECIPE_FILE = "recipe.json"
_EVERY_TASK: Stages = {"finetune": {"head_examples": None}, "generator": {"mode": "single"}}


def resolve(kind: type[S], flags: Mapping[str, Any], own: Mapping[str, Any] = {}, examples: float = math.inf) -> S:
    """Check the flags and fill in the rest. `own` is the loaded model's recipe; `examples` counts the data."""
    config = _read_config(kind, _checked(kind, flags).config) if flags.get("config") else {}  # type: ignore[attr-defined]
    settings = _checked(kind, given := {**config, **flags})
    layers: dict[str, Mapping[str, Any]] = {}
    if isinstance(settings, ModelSettings):
        spec, stages = TASKS[own.get("task") or _choose_task(settings, given)], ("any", *settings.stages)
        adapts = "adapt" in stages
        generator = ["generator"] * bool(adapts and ("head" in own or given.get("head")))
        layers["defaults"] = {"task": spec.name} | _at(
            stages + ("few",) * (adapts and examples <= FEW_EXAMPLES), _EVERY_TASK, spec.defaults
        )
        layers["model"] = {**own, **_at(generator, _EVERY_TASK, spec.defaults)}
        if refused := _foreign(settings, spec):
            raise InputError(f"--{refused[0].replace('_', '-')}: not for the task {spec.name}")
        layers |= _preset_layers(spec, getattr(settings, "preset", []), stages, given)
    layers = {
        title: {name: layer[name] for name in layer if name in kind.model_fields} for title, layer in layers.items()
    }
    layers |= {
        "config": _whole_epochs(config),
        "flags": _whole_epochs(flags) if "min_steps" in kind.model_fields else flags,
    }
    settings = _checked(kind, {name: value for layer in layers.values() for name, value in layer.items()})
    settings._layers = layers
    return settings


def for_model(settings: S, learner: "Learner", examples: float = math.inf) -> S:
    """Resolved again, now that the model is loaded."""
    own = {"task": learner.task.name} | learner.task.saved_options() | learner.head.saved_settings()
    carried = learner.recipe if "finetune" in settings.stages else {}
    return resolve(type(settings), settings._layers["flags"], own | carried, examples)


def apply_recipe(learner: "Learner", settings: AdaptSettings | DataSettings) -> None:
    """Give the model the options that it is to be trained with, and what it is to hand on."""
    options = learner.task.saved_options() | task_options(settings)
    learner.task = learner.task.create(learner.task.tokenizer, learner.encoder.max_length, options)
    usual = {name: field.default for name, field in type(settings).model_fields.items()} | {
        **settings._layers["defaults"]
    }
    changed = {name: getattr(settings, name) for name in CARRIED if getattr(settings, name) != usual[name]}
    learner.recipe = changed if "finetune" in settings.stages else {}
    log.info(_recipe_text(settings))


def recipe_of(settings: AdaptSettings | DataSettings) -> dict[str, Any]:
    """All that decides the trained weights, given the data. As a config file it repeats the run."""
    names = {"task", "model", *Recipe.model_fields, *settings.spec.options.model_fields}
    return settings.model_dump(mode="json", include=names)


def _recipe_text(settings: AdaptSettings | DataSettings) -> str:
    """The settings that have an effect, each on the line of the layer that decided it."""
    idle = set() if isinstance(settings, Recipe) and settings.episodic else set(EpisodeSettings.model_fields)
    lines: dict[str, list[str]] = {title: [] for title in settings._layers}
    for name, value in recipe_of(settings).items():
        title = next((title for title, layer in reversed(settings._layers.items()) if name in layer), "defaults")
        if title != "defaults" or (value is not None and name not in idle):
            lines[title].append(f"--{name.replace('_', '-')} {'null' if value is None else value}")
    return "\n  ".join(["Recipe:", *(f"{title}: {' '.join(flags)}" for title, flags in lines.items() if flags)])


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
        config = {
            name.replace("-", "_"): None if value == "null" else value
            for name, value in validated(content, dict[str, Any], str(path)).items()
        }
    if "config" in config:
        raise InputError(f"{path}: config: a config file cannot name another")
    _checked(kind, config, f"{path}: ")
    return config


def _foreign(settings: ModelSettings, spec: Spec) -> list[str]:
    """The presets, and the flags that are not at their default, that only other tasks have."""
    fields, others = type(settings).model_fields, set().union(*(other.flags for other in TASKS.values())) - spec.flags
    presets = [f"preset {name}" for name in getattr(settings, "preset", []) if name not in spec.presets]
    return presets + sorted(name for name in others & fields.keys() if getattr(settings, name) != fields[name].default)


def _choose_task(settings: ModelSettings, given: Mapping[str, Any]) -> str:
    """The first to say: --task, the checkpoint, a preset or flag that the default task lacks, the file's columns."""
    if "task" in given or isinstance(settings, FewShotSettings):
        return settings.task
    model = settings.model or ("evaluate" in settings.stages and getattr(settings, "save_dir", ""))
    if model and (task := task_of(model)) in TASKS:
        return str(task)
    able = next((name for name, spec in TASKS.items() if not _foreign(settings, spec)), settings.task)
    file = getattr(settings, "file", None)
    if able != settings.task or not (file and file.is_file()):
        return able
    table = open_table(file, settings, lambda names: any(spec.recognises(names, settings) for spec in TASKS.values()))
    if found := [name for name, spec in TASKS.items() if not table.columns or spec.recognises(table.columns, settings)]:
        return found[0]
    ways = (", ".join(f"--{role}-column" for role in spec.roles) for spec in TASKS.values())
    raise table.error(f"{list_columns(table)}; name them with {'; or with '.join(ways)}")


def _checked(kind: type[S], values: Mapping[str, Any], source: str = "") -> S:
    def name_flag(location: Location) -> str:
        name = str(location[0]) if location else ""
        if name not in kind.model_fields:
            return name
        value = values.get(name, "")
        return f"--{name.replace('_', '-')} {','.join(map(str, value)) if isinstance(value, list) else value}".strip()

    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise InputError(source + describe(error, name_flag)) from None
