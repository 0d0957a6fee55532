"""From resolved settings to a loaded model, and the recipe that it is trained by."""

import logging
from collections.abc import Iterable, Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from robustqa.api.recipes import S, resolve
from robustqa.api.settings import AdaptSettings, DataSettings, ModelSettings
from robustqa.data import Example
from robustqa.errors import InputError, shell_word
from robustqa.meta.settings import EpisodeSettings
from robustqa.settings import flag_name
from robustqa.training.models.source import locate_model
from robustqa.training.settings import Recipe

if TYPE_CHECKING:
    from robustqa.meta.learner import Learner


log = logging.getLogger(__name__)

# What a fine-tuned model hands on to its next fine-tuning. Lengths, seeds and modes belong to one run.
CARRIED = ("lr", "head_lr", "train_layers", "batch_size", "mentions")
_OF_EPISODES = {*EpisodeSettings.model_fields, "question_dropout", "cuts"}
_OF_STEPS = {*CARRIED, "update", "num_epochs", "min_steps", "joined_share", "field_dropout", "association_share"}
_OF_STEPS |= {"association_datasets", "plain_head_start", "mix", "excerpt", "dropout"}


def task_options(settings: ModelSettings) -> dict[str, Any]:
    return settings.model_dump(include=set(settings.spec.options.model_fields), exclude_none=True)


def load_model(settings: ModelSettings, together: bool = False) -> "Learner":
    """`together` shares the work with a launcher's other processes."""
    source = locate_model(settings.model, settings.task)

    from robustqa.encoder.hardware import Hardware
    from robustqa.training.checkpoint import load_learner

    hardware = Hardware.choose(getattr(settings, "device", "cpu"), getattr(settings, "precision", "fp32"), together)
    task_class = resolve_name(f"robustqa.tasks.{settings.task}.task:{settings.spec.task_class}")
    return load_learner(source, task_class, hardware, task_options(settings))


def load_trained(settings: ModelSettings, dataset: str | None = None, together: bool = False) -> "Learner":
    """A model that can predict, with a head for the dataset if one is named."""
    learner = load_model(settings, together)
    if not learner.has_output_layer:
        raise InputError(f"{settings.model}: no trained output layer; adapt this encoder with `robustqa finetune`")
    if dataset and dataset not in learner.written:
        names = ", ".join(filter(None, learner.written)) or "none"
        raise InputError(f"--dataset {dataset}: the model has heads for {names}")
    return learner


def for_model(settings: S, learner: "Learner", examples: Sequence[Example]) -> S:
    """Resolved again, now that the model is loaded and the training examples are read."""
    own = {"task": learner.task.name} | learner.task.saved_options() | learner.head.saved_settings()
    carried = learner.recipe if "finetune" in settings.stages else {}
    return resolve(
        type(settings), settings._layers["flags"], own | carried | learner.task.options_for(examples), len(examples)
    )


def apply_recipe(learner: "Learner", settings: AdaptSettings | DataSettings, examples: Iterable[Example]) -> None:
    """Give the model the options that it is to be trained with, and what it is to hand on."""
    options = learner.task.saved_options() | task_options(settings)
    learner.task = learner.task.create(learner.task.tokenizer, learner.encoder.max_length, options)
    usual = {name: type(settings).model_fields[name].default for name in CARRIED} | {**settings._layers["defaults"]}
    changed = {name: getattr(settings, name) for name in CARRIED if getattr(settings, name) != usual[name]}
    learner.recipe = changed if "finetune" in settings.stages else {}
    log.info(_recipe_text(settings))
    learner.task.review(examples)


def recipe_of(settings: AdaptSettings | DataSettings) -> dict[str, Any]:
    """All that decides the trained weights, given the data. As a config file it repeats the run."""
    names = {"task", "model", *Recipe.model_fields, *settings.spec.options.model_fields}
    return settings.model_dump(mode="json", include=names)


def _recipe_text(settings: AdaptSettings | DataSettings) -> str:
    """The settings that have an effect, each on the line of the layer that decided it."""
    idle = set() if isinstance(settings, Recipe) and settings.episodic else _OF_EPISODES.copy()
    idle |= _OF_STEPS if getattr(settings, "max_steps", None) == 0 else set()
    lines: dict[str, list[str]] = {title: [] for title in settings._layers}
    for name, value in recipe_of(settings).items():
        title = next((title for title, layer in reversed(settings._layers.items()) if name in layer), "defaults")
        if title != "defaults" or (value is not None and name not in idle):
            lines[title].append(f"{flag_name(name)} {'null' if value is None else shell_word(value)}")
    return "\n  ".join(["Recipe:", *(f"{title}: {' '.join(flags)}" for title, flags in lines.items() if flags)])
