"""The one place where a task's name becomes code."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from robustqa.classification import recipes as classification_recipes
from robustqa.classification.options import ClassificationOptions
from robustqa.cli.flags import CommonFlags, TrainFlags
from robustqa.data.columns import holds_questions, holds_texts, list_columns
from robustqa.data.folders import Datasets, read_datasets
from robustqa.data.formats import open_table
from robustqa.data.layout import Layout
from robustqa.data.questions import open_questions, questions_in, read_questions, training_questions
from robustqa.data.records import Example
from robustqa.data.table import Table
from robustqa.data.texts import open_texts, read_texts, require_two_classes, texts_in, training_texts
from robustqa.errors import InputError
from robustqa.qa import recipes as qa_recipes
from robustqa.qa.options import QAOptions
from robustqa.training.model_source import task_of
from robustqa.training.settings import Settings

if TYPE_CHECKING:
    from robustqa.meta.learner import Learner


@dataclass(frozen=True)
class Kind:
    read: Callable[..., Sequence[Example]]
    open: Callable[[Path, Layout], Table]
    stream: Callable[[Table, Layout, str], Iterator[Example]]
    read_training: Callable[[Table, Layout], Sequence[Example]]
    check_training: Callable[[str, Sequence[Any], TrainFlags], None]
    quick_recipe: Callable[[bool, int], dict[str, Any]]
    options: type[Settings]
    quick_options: Mapping[str, Any]
    own_flags: frozenset[str]
    task_class: str  # by name, because importing it imports torch
    sample_layout: Layout  # how the packaged questions serve as examples
    title: str
    guess: str


def _check_classes(source: str, examples: Sequence[Any], flags: TrainFlags) -> None:
    require_two_classes(source, examples)
    if flags.episodic and flags.association_share and flags.mode != "multi":
        raise InputError("association tasks need --mode multi; or pass --association-share 0")


_KINDS = {
    "qa": Kind(
        read=read_questions,
        open=open_questions,
        stream=questions_in,
        read_training=training_questions,
        check_training=lambda source, examples, flags: None,
        quick_recipe=qa_recipes.quick_recipe,
        options=QAOptions,
        quick_options={},
        own_flags=frozenset(
            {"question", "context", "context_file", "question_column", "context_column", "answer_column"}
        ),
        task_class="robustqa.qa.task:QATask",
        sample_layout=Layout(),
        title="decoder {flags.decoder}",
        guess="giving no answer",
    ),
    "classification": Kind(
        read=read_texts,
        open=open_texts,
        stream=texts_in,
        read_training=training_texts,
        check_training=_check_classes,
        quick_recipe=classification_recipes.quick_recipe,
        options=ClassificationOptions,
        quick_options=classification_recipes.QUICK_OPTIONS,
        own_flags=frozenset({"text", "pair", "text_column", "pair_column", "label_column"}),
        task_class="robustqa.classification.task:ClassificationTask",
        sample_layout=Layout(text_column="question", pair_column="context"),
        title="classification",
        guess="the majority class",
    ),
}


def kind_of(flags: Any) -> Kind:
    return _KINDS[flags.task]


def foreign_options(task: str) -> set[str]:
    """The flags that only other tasks have."""
    flags = {name: kind.own_flags | kind.options.model_fields.keys() for name, kind in _KINDS.items()}
    return set().union(*flags.values()) - flags[task]


def choose_task(flags: Any, given: Mapping[str, Any]) -> str:
    """The first to say: --task, the checkpoint, a preset or flag that only one task has, the file's columns."""
    if "task" in given:
        return flags.task
    only_evaluates = getattr(flags, "do_eval", False) and not getattr(flags, "do_train", False)
    model = given.get("model") or (flags.save_dir if flags.model is None or only_evaluates else None)
    if model and (task := task_of(model)) in _KINDS:
        return str(task)
    presets = set(getattr(flags, "preset", [])) - {"cpu", "full"}
    if presets & classification_recipes.PRESETS.keys() or foreign_options("qa") & given.keys():
        return "classification"
    file = getattr(flags, "file", None)
    return _task_of_file(file, flags) if file and file.is_file() else "qa"


def _task_of_file(path: Path, layout: Layout) -> str:
    table = open_table(path, layout, lambda names: holds_questions(names, layout) or holds_texts(names, layout))
    if holds_questions(table.columns, layout) or not table.columns:
        return "qa"
    if holds_texts(table.columns, layout):
        # Questions with answers lack their passages, and are no texts to classify.
        return "qa" if any(name.lower().startswith("answer") for name in table.columns) else "classification"
    raise table.error(
        f"{list_columns(table)}; name them with --question-column, --context-column and --answer-column, "
        "or with --text-column and --label-column"
    )


def read_data(flags: CommonFlags, folder: Path, names: str) -> Datasets[Example]:
    return read_datasets(folder, names.split(","), lambda path: kind_of(flags).read(path, flags))


def load_model(flags: BaseModel, source: str, together: bool = False) -> "Learner":
    from robustqa.encoder.hardware import Hardware, tune_process_memory
    from robustqa.training.checkpoint import load_learner

    kind = kind_of(flags)
    hardware = Hardware.choose(getattr(flags, "device", "cpu"), getattr(flags, "precision", "fp32"), together)
    tune_process_memory()
    options = flags.model_dump(include=set(kind.options.model_fields), exclude_none=True)
    return load_learner(source, resolve_name(kind.task_class), hardware, options)


def load_trained(flags: BaseModel, source: str, together: bool = False) -> "Learner":
    """A model that can predict, with the head that --dataset names."""
    learner, dataset = load_model(flags, source, together), getattr(flags, "dataset", None)
    if not learner.has_output_layer:
        raise InputError(f"{source}: this encoder has no trained output layer; adapt it with `robustqa finetune`")
    if dataset and dataset not in learner.heads:
        held = ", ".join(filter(None, learner.heads)) or "none"
        raise InputError(f"--dataset {dataset}: the model has heads for {held}")
    return learner


def cache_policy(flags: CommonFlags) -> str:
    return "refresh" if flags.recompute_features else "use"
