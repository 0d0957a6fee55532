"""Files that appear whole or not at all."""

import os
from contextlib import AbstractContextManager
from pathlib import Path

from robustqa.errors import reported_as


def writing(path: Path) -> AbstractContextManager[None]:
    return reported_as(lambda cause: f"{path}: cannot write: {cause}")


def move_into_place(finished: Path, path: Path) -> None:
    """The bytes reach the disk before the name does, so that a power cut cannot leave an empty file."""
    with finished.open("rb+") as file:
        os.fsync(file.fileno())
    finished.replace(path)
