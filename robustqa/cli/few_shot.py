"""What `benchmark` and `analyse` share."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from robustqa.classification.recipes import QUICK_OPTIONS, quick_recipe
from robustqa.cli.flags import FewShotFlags
from robustqa.cli.presets import asked_for
from robustqa.cli.tasks import load_model
from robustqa.errors import InputError
from robustqa.training.model_source import locate_model
from robustqa.training.settings import Recipe

if TYPE_CHECKING:
    from robustqa.meta.learner import Learner


def task_folder(flags: FewShotFlags, task: str) -> Path:
    folder = flags.data_dir / task
    if not folder.is_dir():
        raise InputError(f"{folder}: no such task; `robustqa download --task classification` fetches the splits")
    return folder


def load_ours(flags: FewShotFlags, given: Mapping[str, Any]) -> tuple["Learner", Callable[[int], Recipe]]:
    """The model, and its recipe by the count of examples: `Classifier.fit`'s, under the presets and flags."""
    asked = asked_for(flags, given)
    unsaid = {name: value for name, value in QUICK_OPTIONS.items() if name not in asked}
    learner = load_model(flags.model_copy(update=unsaid), locate_model(flags.model, flags.task))
    has_generator, chosen = (
        learner.leopard is not None,
        flags.model_dump(include=Recipe.model_fields.keys() & asked.keys()),
    )
    return learner, lambda count: Recipe(**(quick_recipe(has_generator, count) | chosen))
