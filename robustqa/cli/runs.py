"""Starting or reopening a run folder."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os import fsdecode
from pathlib import Path
from typing import TYPE_CHECKING, Any

from robustqa.cli.console import file_log
from robustqa.cli.flags import TrainFlags
from robustqa.training.run_folder import RunFolder

if TYPE_CHECKING:
    from robustqa.meta.learner import Learner

log = logging.getLogger(__name__)


@contextmanager
def open_run(flags: TrainFlags, source: str, learner: "Learner", folder: RunFolder | None) -> Iterator[RunFolder]:
    """The leading process makes the folder unless it is given, holds it, and logs into it."""
    hardware = learner.encoder.hardware
    with ExitStack() as stack:
        path = b""
        if hardware.team.leads:
            if folder is None:
                own = {name: value for name, value in learner.task.saved_options().items() if hasattr(flags, name)}
                settings = _portable(flags) | own | {"model": source, "precision": hardware.precision}
                folder = RunFolder.create(flags.save_dir, flags.run_name, flags.command, settings, str(hardware))
            stack.enter_context(folder.claimed())
            stack.enter_context(file_log(folder.path / "log_train.txt"))
            log.info("Run %s: %s from %s on %s", folder.path, method(flags), source, hardware)
            path = bytes(folder.path)
        yield RunFolder(Path(fsdecode(hardware.team.gather(path)[0])))


def method(flags: TrainFlags) -> str:
    return f"mode {flags.mode}" + ("" if flags.mode == "baseline" else f" (update {flags.update})")


def _portable(flags: TrainFlags) -> dict[str, Any]:
    """Every setting, with paths that still hold when the run is resumed from another folder."""
    values = flags.model_dump() | {"train_dir": flags.train_folder, "val_dir": flags.val_folder}
    return {name: str(value.resolve()) if isinstance(value, Path) else value for name, value in values.items()}
