"""The settings that several jobs share."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt, PrivateAttr

from robustqa.data import Datasets, Example, Layout, read_datasets
from robustqa.settings import Settings
from robustqa.tasks.registry import TASKS, TaskOptions
from robustqa.tasks.spec import Spec
from robustqa.training.settings import Recipe


def _tidy_names(text: str) -> str:
    names = [name.strip() for name in text.split(",")]
    if not all(names) or len(set(names)) < len(names):
        raise ValueError("expected distinct dataset names with commas between them")
    return ",".join(names)


def _file_name(text: str) -> str:
    if "/" in text or "\\" in text:
        raise ValueError("expected a name, not a path; --save-dir chooses the folder")
    return text


def _as_path(value: Any) -> Any:
    return Path(value).expanduser() if isinstance(value, str | os.PathLike) else value


def _as_model_name(value: Any) -> Any:
    """A path is never taken for a hub name."""
    return str(_as_path(value).absolute()) if isinstance(value, os.PathLike) else value or ""


_JOINED = BeforeValidator(lambda names: ",".join(names) if isinstance(names, list) else names)
Names = Annotated[str, _JOINED, AfterValidator(_tidy_names)]
FileName = Annotated[str, AfterValidator(_file_name)]
Folder = Annotated[Path, BeforeValidator(_as_path)]
ModelName = Annotated[str, BeforeValidator(_as_model_name)]
_PRESETS = tuple({name: None for spec in TASKS.values() for name in spec.presets})
_LISTED = BeforeValidator(lambda names: [names] if isinstance(names, str) else names)


class JobSettings(Settings):
    """`stages` say which of a task's defaults and presets apply. `resolve` fills in `_layers`."""

    _layers: dict[str, Mapping[str, Any]] = PrivateAttr(default_factory=dict)
    stages: ClassVar[tuple[str, ...]] = ()

    @property
    def given(self) -> dict[str, Any]:
        """What the caller said, in flags or in a config file."""
        return {**self._layers["config"], **self._layers["flags"], "config": None}

    @property
    def asked(self) -> dict[str, Any]:
        """The same, with what the presets say."""
        layers = (layer for title, layer in self._layers.items() if title not in ("defaults", "model"))
        return {name: value for layer in layers for name, value in layer.items()}


class ModelSettings(Layout, JobSettings):
    title = "Model"

    model: ModelName = ""
    """A hub name, a checkpoint or a run folder."""
    task: Literal[tuple(TASKS)] = "qa"  # type: ignore[valid-type]
    """The kind of task (default: the checkpoint's, the preset's or the file's, else qa)."""

    @property
    def spec(self) -> Spec:
        return TASKS[self.task]


class InferenceSettings(TaskOptions, ModelSettings):
    title = "Model"

    device: Literal["auto", "cpu", "cuda"] = "auto"
    """auto takes a GPU if there is one."""
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    """auto takes bf16 where the hardware has it natively."""


class RecipeChoice(InferenceSettings):
    title = "Model"

    preset: Annotated[list[Literal[_PRESETS]], _LISTED] = Field([])  # type: ignore[valid-type]
    """A named set of flags. Repeatable, and a later one beats an earlier one."""
    config: Folder | None = None
    """A TOML or JSON file of flags, or a run folder whose recipe to repeat."""


class AdaptSettings(Recipe, RecipeChoice):
    title = "Training"
    stages = ("finetune", "adapt")

    check: bool = True
    """Skip the check that a FILE gets: scoring held-out examples, and keeping the start unless adapting helps."""
    time_budget: PositiveFloat | None = None
    """With a FILE: the seconds after which training must be over. The schedule shrinks to fit."""


class DataSettings(RecipeChoice):
    data_dir: Folder = Path("datasets")
    """The folder that holds the default data folders."""
    save_dir: Folder = Path("save")
    """The parent of a new run folder, or where an evaluation's outputs go."""
    eval_dir: Folder | None = None
    """Data to evaluate (default: oodomain_SPLIT in --data-dir, or target_SPLIT to classify)."""
    eval_split: Literal["val", "test"] = "test"
    """Which out-of-domain folder is the default."""
    eval_datasets: Names = "*"
    """Files in --eval-dir, or * for all."""
    sub_file: FileName = ""
    """Write the predictions to test_NAME, or to validation_NAME if the data has labels."""
    recompute_features: bool = False
    """Tokenise again, even if the cache holds this very data."""

    def default_folder(self, target: bool, split: str) -> Path:
        return self.data_dir / f"{self.spec.folders[target]}_{split}"

    def read_folder(self, folder: Path, names: str) -> Datasets[Example]:
        return read_datasets(folder, names.split(","), lambda path: self.spec.examples(path, self))

    @property
    def cache(self) -> str:
        return "refresh" if self.recompute_features else "use"


class FewShotSettings(AdaptSettings):
    task: Literal["classification"] = "classification"
    """These tasks are all of one kind."""
    data_dir: Folder = Path("datasets/leopard")
    """LEOPARD's splits, a folder for each task."""
    eval_rows: PositiveInt | None = None
    """Score a fixed random sample of this many rows of each task (default: all)."""
