"""Limits on input, far above real use, so that a damaged or hostile file is refused and does not fill the memory."""

from pathlib import Path

from robustqa.data.files.writing import note_inputs
from robustqa.errors import InputError
from robustqa.runtime.cells import MAX_TEXT_CHARACTERS as MAX_TEXT_CHARACTERS

MAX_FILE_BYTES = 2**30  # also once decompressed
MAX_LINE_CHARACTERS = 10 * MAX_TEXT_CHARACTERS  # JSON escapes a character to six, and MRQA repeats it as tokens


def require_size(path: Path, size: int, decompressed: bool = False) -> None:
    if size > MAX_FILE_BYTES:
        state = " once decompressed" if decompressed else ""
        raise InputError(f"{path}: over the limit of {MAX_FILE_BYTES // 2**20:,} MB{state}; split the file")


def read_bytes(path: Path, count: int = -1) -> bytes:
    """How every input file is first opened, which also protects it from being written over."""
    note_inputs(path)
    try:
        require_size(path, path.stat().st_size)
        with path.open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
