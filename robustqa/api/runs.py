"""What `train` and `finetune` share: starting or resuming a run, and evaluating it afterwards."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from pydantic import Field

from robustqa.api import RECIPE_FILE, file_log, recipe_of, resolve
from robustqa.api.jobs.evaluate import EvaluateSettings, Evaluation, evaluate, read_to_evaluate
from robustqa.api.recipes import as_recorded
from robustqa.api.settings import DataSettings, FileName, Folder, Names
from robustqa.data import write_json
from robustqa.errors import InputError
from robustqa.settings import flag_name
from robustqa.training.models.source import locate_model
from robustqa.training.runs.folder import RunFolder
from robustqa.training.settings import Monitoring, Recipe

if TYPE_CHECKING:
    from robustqa.meta.learner import Learner
    from robustqa.reports.verdict import Verdict

log = logging.getLogger(__name__)


class TrainSettings(Monitoring, Recipe, DataSettings):
    stages = ("train",)

    run_name: Annotated[FileName, Field(min_length=1)] = "multitask_distilbert"
    """The run folder is NAME-01, or the next free number. A FILE gives its own name."""
    train_dir: Folder | None = None
    """Training data (default: indomain_train in --data-dir, or oodomain_train to fine-tune; to classify,
    glue_train or target_train)."""
    val_dir: Folder | None = None
    """Validation data (default: the _val folder beside the default training data)."""
    train_datasets: Names = "*"
    """Files in --train-dir and --val-dir, or * for all."""
    resume: Folder | None = None
    """Continue this run, with its own settings."""
    do_train: bool = False
    """Train. This is the default, unless --do-eval is given."""
    do_eval: bool = False
    """Evaluate: the new run with --do-train, else --save-dir's checkpoint."""

    @property
    def evaluates(self) -> bool:
        """--sub-file asks for an evaluation, except beside a lone --do-train, where the starter ignores it."""
        return self.do_eval or bool(self.sub_file and not self.do_train)

    @property
    def train_folder(self) -> Path:
        return self.train_dir or self.default_folder("finetune" in self.stages, "train")

    @property
    def val_folder(self) -> Path:
        return self.val_dir or self.default_folder("finetune" in self.stages, "val")


T = TypeVar("T", bound=TrainSettings)


@dataclass(frozen=True)
class Run(RunFolder):
    """A finished run. It can be passed wherever a model or a run folder is asked for."""

    report: str = ""
    verdict: "Verdict | None" = None
    evaluation: Evaluation | None = None

    def __str__(self) -> str:
        return f"{self.report}\n{self.evaluation or ''}".strip()


def carry_out(kind: type[T], flags: Mapping[str, Any], start: Callable[[T, RunFolder | None], Run]) -> Run:
    settings = resolve(kind, flags)
    folder = RunFolder(settings.resume) if settings.resume else None
    if folder:
        if others := sorted(flags.keys() - {"resume", "do_train"}):
            raise InputError(f"{flag_name(others[0])}: --resume takes every setting from the run; give it alone")
        if (record := folder.record()).command != settings.stages[0]:
            raise InputError(f"{folder.path}: resume this run with `robustqa {record.command}`")
        settings = resolve(kind, as_recorded(kind, record.settings) | {"config": None})
    # The evaluation takes the rest from the checkpoint, which training may have changed.
    own = {"model", "save_dir", "abstain_threshold"} if folder else {"model", "save_dir"}
    names = {*DataSettings.model_fields, "batch_size"} - own
    shared = {name: value for name, value in settings.given.items() if name in names}
    if not folder and settings.do_eval and not settings.do_train:
        shared |= {"model": settings.given.get("model", ""), "save_dir": settings.save_dir}
        return Run(settings.save_dir, evaluation=evaluate(**shared))
    if settings.evaluates and not folder:
        read_to_evaluate(resolve(EvaluateSettings, shared | {"task": settings.task, "save_dir": settings.save_dir}))
    run = start(settings, folder)
    return replace(run, evaluation=evaluate(**shared, save_dir=run)) if settings.evaluates else run


@contextmanager
def open_run(settings: TrainSettings, learner: "Learner", folder: RunFolder | None) -> Iterator[RunFolder]:
    """The leading process makes the folder unless it is given, holds it, and logs into it."""
    from robustqa.training.trainer import check_fit

    check_fit(learner, settings)
    hardware, source = learner.encoder.hardware, locate_model(settings.model, settings.task)
    with ExitStack() as stack:
        path = b""
        if hardware.team.leads:
            if folder is None:
                # Paths are absolute, so that the run can be resumed from another folder.
                values = settings.model_dump() | {"train_dir": settings.train_folder, "val_dir": settings.val_folder}
                values = {name: str(own.resolve()) if isinstance(own, Path) else own for name, own in values.items()}
                values |= {"model": source, "precision": hardware.precision}
                command = settings.stages[0]
                folder = RunFolder.create(settings.save_dir, settings.run_name, command, values, str(hardware))
                write_json(folder.path / RECIPE_FILE, recipe_of(settings) | {"model": source})
            stack.enter_context(folder.claimed())
            stack.enter_context(file_log(folder.path / "log_train.txt"))
            log.info("Run %s: %s from %s on %s", folder.path, settings.method, source, hardware)
            path = bytes(folder.path)
        yield RunFolder(Path(os.fsdecode(hardware.team.gather(path)[0])))
