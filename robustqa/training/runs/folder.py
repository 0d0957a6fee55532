"""The files of one run. Imports no torch."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from itertools import count
from pathlib import Path
from platform import python_version
from typing import Any

from robustqa.data import ResultFile, note_inputs, read_json, staged, validated, write_json
from robustqa.errors import InputError
from robustqa.training.models.source import CHECKPOINT_FOLDER, REPLACED_CHECKPOINT
from robustqa.training.runs.records import RunRecord, Summary

RUN_FORMAT = 1
_PACKAGES = ("robustqa", "torch", "transformers", "tokenizers", "accelerate", "datasets", "evaluate", "numpy")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def create(cls, parent: Path, name: str, command: str, settings: dict[str, Any], hardware: str) -> "RunFolder":
        """The first free `<name>-NN`. Making the folder claims it, so two runs never share one."""
        parent.mkdir(parents=True, exist_ok=True)
        for number in count(1):
            with suppress(FileExistsError):
                (run := cls(parent / f"{name}-{number:02d}")).path.mkdir()
                break
        versions = {"python": python_version()} | {package: version(package) for package in _PACKAGES}
        record = RunRecord(format=RUN_FORMAT, command=command, settings=settings, versions=versions, hardware=hardware)
        write_json(run.path / "settings.json", record.model_dump())
        return run

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def checkpoint(self) -> Path:
        return self.path / CHECKPOINT_FOLDER

    @property
    def resume_state(self) -> Path:
        return self.path / "resume.safetensors"

    @property
    def finished(self) -> bool:
        return (self.path / "summary.json").is_file()

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other jobs out, and clear away what a killed one left half written."""
        from filelock import FileLock, Timeout

        try:
            lock = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise InputError(f"{self.path}: another process is running this run") from None
        with lock:
            for leftover in (*self.path.glob(".*.partial"), *self.path.glob(".tmp*")):
                shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
            replaced = self.path / REPLACED_CHECKPOINT
            if replaced.exists():
                shutil.rmtree(replaced) if self.checkpoint.exists() else replaced.rename(self.checkpoint)
            yield

    def replace_checkpoint(self, write: Callable[[Path], None]) -> None:
        """The folder changes as a whole, so that it never mixes the files of two steps."""
        with staged(self.checkpoint) as new:
            write(new)
            if self.checkpoint.exists():
                self.checkpoint.rename(self.path / REPLACED_CHECKPOINT)
        shutil.rmtree(self.path / REPLACED_CHECKPOINT, ignore_errors=True)

    def metrics(self) -> ResultFile[dict[str, float]]:
        return ResultFile(self.path / "metrics.jsonl", dict[str, float], "step")

    def history(self) -> list[dict[str, float]]:
        note_inputs((metrics := self.metrics()).path)
        return metrics.entries

    def record(self) -> RunRecord:
        path = self.path / "settings.json"
        if not path.is_file():
            raise InputError(f"{self.path}: not a run folder (it has no settings.json)")
        found = read_json(path, dict).get("format")
        if isinstance(found, int) and found > RUN_FORMAT:
            raise InputError(f"{self.path}: run format {found} is newer than {RUN_FORMAT}; upgrade robustqa")
        return read_json(path, RunRecord)

    def summary(self) -> Summary:
        self.record()
        if not self.finished:
            raise InputError(f"{self.path}: the run has not finished; continue it with --resume")
        path = self.path / "summary.json"
        if not (content := read_json(path, dict)):
            raise InputError(f"{self.path}: the run has no scores, because no example could be held out")
        return validated(content, Summary, str(path))

    def finish(self, summary: Summary | None) -> None:
        """None for a run that had nothing to validate on."""
        write_json(self.path / "summary.json", summary.model_dump() if summary else {}, indent=None)
        self.resume_state.unlink(missing_ok=True)
