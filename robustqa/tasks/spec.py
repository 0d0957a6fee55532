"""What is known of a task before torch is imported: how it reads a file, and its settings, defaults and presets."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from robustqa.data import Example, Layout, Table, open_table
from robustqa.errors import InputError
from robustqa.settings import Settings
from robustqa.training.settings import Recipe

# Settings by the stage that they are for. See `api.recipes` for the stages.
Stages = Mapping[str, Mapping[str, Any]]
Labels = Literal["ignored", "optional", "required"]


class Options(Settings):
    """The settings that a task's `create` takes."""

    title = "Model"

    max_length: Annotated[int, Field(ge=16)] | None = None
    """Tokens in a window, or of a text to classify (default: the checkpoint's, else 384, 256 for fields and 128
    to classify)."""

    def check_training(self, source: str, examples: Sequence[Any], recipe: Recipe) -> None:
        """Refuse a dataset that cannot be trained on in this way."""

    def length_within(self, model_max_length: int, default: int) -> int:
        if (self.max_length or 0) > model_max_length:
            raise InputError(f"--max-length {self.max_length}: the encoder takes at most {model_max_length} tokens")
        return self.max_length or min(default, model_max_length)


@dataclass(frozen=True)
class Spec:
    """The folder `tasks/<name>` holds the class `task.<task_class>`, and perhaps `download.download`."""

    name: str
    task_class: str
    options: type[Options]
    roles: tuple[str, ...]  # what its columns hold, each with flags of that name
    recognises: Callable[[Sequence[str], Layout], bool]
    stream: Callable[[Table, Layout, Labels], Iterator[Example]]
    read: Callable[[Table, Layout, Labels], Sequence[Example]]  # all rows, with the checks that span them
    folders: tuple[str, str]  # how the folders of the source and the target data begin
    defaults: Stages
    presets: Mapping[str, "Preset"]
    # Where the columns' names do not tell: whether the cells show a labelled file to be this task's.
    claims: Callable[[Table, Layout], bool] = lambda table, layout: False
    # Further stages of its defaults when adapting, from what the caller said and from the model's own recipe.
    more_stages: Callable[[Mapping[str, Any], Mapping[str, Any]], list[str]] = lambda given, own: []

    @property
    def flags(self) -> set[str]:
        return {*self.options.model_fields, *(role + end for role in self.roles for end in ("", "_column", "_file"))}

    def open(self, source: Any, layout: Layout) -> Table:
        return open_table(source, layout, lambda names: self.recognises(names, layout))

    def examples(self, source: Any, layout: Layout | None = None, labels: Labels = "optional") -> Sequence[Any]:
        return self.read(self.open(source, layout or Layout()), layout or Layout(), labels)


@dataclass(frozen=True)
class Preset:
    purpose: str
    stages: Stages
    ablation: bool = False


def _one_rate(asked: Mapping[str, Any]) -> Any:
    return asked.get("lr", 3e-5)


_REPORT: dict[str, Any] = {"mlp_init": "xavier", "step_size_lr": 0, "update": "episodes"}
_REPORT |= dict.fromkeys(("lr", "inner_lr", "head_lr"), _one_rate)
SHARED_PRESETS = {
    "large": Preset("six layers in the projection", {"any": {"projection_layers": 6}}, ablation=True),
    "report": Preset("the QA report's choices: Xavier MLPs, and one fixed rate", {"any": _REPORT}, ablation=True),
}
FULL_SCALE = {"train_layers": None, "max_examples": None, "inner_steps": 7, "tasks_per_update": 4, "eval_every": 250}
TOP_TWO_LAYERS: dict[str, Any] = {"train_layers": 2, "lr": 1e-4}
ENCODER = "distilbert/distilbert-base-uncased"
