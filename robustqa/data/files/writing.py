"""The one writer. What it writes appears whole or not at all, and never in place of something that the job reads."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from robustqa.errors import InputError, reported_as

_inputs: ContextVar[set[Path | int] | None] = ContextVar("inputs", default=None)


@contextmanager
def protecting_inputs() -> Iterator[None]:
    """Around one job. Every reader calls `note_inputs`."""
    token = _inputs.set(set() if _inputs.get() is None else _inputs.get())
    try:
        yield
    finally:
        _inputs.reset(token)


def note_inputs(*sources: Path | int) -> None:
    """Paths, or open file descriptors."""
    if (known := _inputs.get()) is not None:
        known.update(sources)


def require_writable(path: Path, flag: str = "", folder: bool = False) -> Path:
    """Jobs call this between reading their input and loading a model, so that no work is lost."""
    named = f"{flag} {path}".lstrip()
    if path.is_dir() and not folder:
        raise InputError(f"{named}: a folder, where a file's name is needed")
    for source in (_inputs.get() or ()) if path.is_file() else ():
        with suppress(OSError):
            if os.path.samestat(os.stat(source), path.stat()):  # noqa: PTH116
                raise InputError(f"{named}: that is an input of this command; name another file")
    nearest = next(place for place in [path] * folder + [*path.resolve().parents] if place.exists())
    if not _is_device(path) and not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{named}: {nearest} is not a folder that can be written to")
    return path


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Where to make the file or folder that becomes `path`, or what a link there points to, if nothing fails."""
    if _is_device(path):
        yield path
    else:
        with staged_into(path.resolve().parent, path) as staging:
            yield staging / path.resolve().name


@contextmanager
def staged_into(folder: Path, named: Path | None = None) -> Iterator[Path]:
    """An empty folder whose files join those of `folder` once all are written. Errors give the name `named`."""
    from filelock import FileLock, Timeout  # slow to import

    with reported_as(lambda cause: f"{named or folder}: cannot write: {cause}"):
        folder.mkdir(parents=True, exist_ok=True)
        for lock in folder.glob(".partial-*.lock"):  # one that is free was left by a killed writer
            with suppress(Timeout, OSError):
                FileLock(lock).acquire(blocking=False).lock.release()
                _remove(lock)
        lock = folder / f".partial-{secrets.token_hex(8)}.lock"
        try:
            with FileLock(lock):
                (staging := lock.with_suffix("")).mkdir()
                yield staging
                _move(staging, folder)
        finally:
            _remove(lock)


def _move(finished: Path, path: Path) -> None:
    """The bytes reach the disk before the name does, so that a power cut cannot leave an empty file."""
    if finished.is_dir() and path.is_dir():
        # config.json marks a folder as a checkpoint, so it arrives last.
        for child in sorted(finished.iterdir(), key=lambda child: child.name == "config.json"):
            _move(child, path / child.name)
        return
    require_writable(path)
    for written in filter(Path.is_file, [finished, *finished.rglob("*")]):
        with written.open("rb+") as file:
            os.fsync(file.fileno())
    finished.replace(path)


def _remove(lock: Path) -> None:
    shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
    lock.unlink(missing_ok=True)


def _is_device(path: Path) -> bool:
    """Such as /dev/null or a pipe, which is written to and must not be replaced."""
    return path.is_char_device() or path.is_fifo()
