"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from robustqa.errors import InputError, first_line


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # on a full disk, safetensors raises its own type and tokenizers a bare Exception
        raise InputError(f"{path}: cannot write: {first_line(error)}") from None


def move_into_place(finished: Path, path: Path) -> None:
    """The bytes reach the disk before the name does, so that a power cut cannot leave an empty file."""
    with finished.open("rb+") as file:
        os.fsync(file.fileno())
    finished.replace(path)
