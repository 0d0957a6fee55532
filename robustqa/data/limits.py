"""Limits on input, far above real use, so that a damaged or hostile file is refused and does not fill the memory."""

from pathlib import Path

from robustqa.errors import InputError

MAX_FILE_BYTES = 2**30  # also once decompressed
MAX_TEXT_CHARACTERS = 5_000_000
MAX_LINE_CHARACTERS = 10 * MAX_TEXT_CHARACTERS  # JSON escapes a character to six, and MRQA repeats it as tokens


def require_size(path: Path, size: int, decompressed: bool = False) -> None:
    if size > MAX_FILE_BYTES:
        state = " once decompressed" if decompressed else ""
        raise InputError(f"{path}: over the limit of {MAX_FILE_BYTES // 2**20:,} MB{state}; split the file")
