"""The one place where a task's name becomes code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from robustqa.cli.flags import CommonFlags
from robustqa.data.folders import Datasets, read_datasets
from robustqa.data.records import Example
from robustqa.data.squad import read_squad
from robustqa.qa.options import QAOptions
from robustqa.training.settings import Settings

if TYPE_CHECKING:
    from robustqa.meta.learner import Learner


@dataclass(frozen=True)
class _Kind:
    read: Callable[[Path], Sequence[Example]]
    options: type[Settings]
    task_class: str  # by name, because importing it imports torch


_KINDS = {"qa": _Kind(read_squad, QAOptions, "robustqa.qa.task:QATask")}


def read_data(flags: CommonFlags, folder: Path, names: str) -> Datasets[Example]:
    return read_datasets(folder, names.split(","), _KINDS[flags.task].read)


def load_model(flags: CommonFlags, source: str) -> "Learner":
    from robustqa.encoder.hardware import Hardware, tune_process_memory
    from robustqa.training.checkpoint import load_learner

    kind = _KINDS[flags.task]
    hardware = Hardware.choose(flags.device, flags.precision)
    tune_process_memory()
    options = flags.model_dump(include=set(kind.options.model_fields), exclude_none=True)
    return load_learner(source, resolve_name(kind.task_class), hardware, options)


def cache_policy(flags: CommonFlags) -> str:
    return "refresh" if flags.recompute_features else "use"
