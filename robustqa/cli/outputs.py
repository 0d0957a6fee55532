"""Checking, before any work, that results can be written."""

import os
from pathlib import Path

from robustqa.errors import InputError


def require_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"--save-dir {folder}: {nearest} is not a folder that can be written to")
