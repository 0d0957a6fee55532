"""From resolved settings to a loaded model."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from robustqa.api.settings import ModelSettings
from robustqa.errors import InputError
from robustqa.training.models.source import locate_model

if TYPE_CHECKING:
    from robustqa.meta.learner import Learner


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
        raise InputError(
            f"{settings.model}: this encoder has no trained output layer; adapt it with `robustqa finetune`"
        )
    if dataset and dataset not in learner.written:
        names = ", ".join(filter(None, learner.written)) or "none"
        raise InputError(f"--dataset {dataset}: the model has heads for {names}")
    return learner
