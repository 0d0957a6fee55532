"""Checking, before any work, that results can be written."""

import os
from pathlib import Path

from robustqa.errors import InputError


def require_writable(folder: Path, flag: str = "--save-dir") -> None:
    nearest = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{flag} {folder}: {nearest} is not a folder that can be written to")


def require_writable_file(path: Path, flag: str = "--output") -> None:
    if path.is_dir():
        raise InputError(f"{flag} {path}: a folder, where a file's name is needed")
    require_writable(path.parent, flag)
