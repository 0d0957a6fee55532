"""A file of text, gzipped or not, as lines that can be read more than once."""

import gzip
import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from robustqa.data.files.limits import MAX_LINE_CHARACTERS, read_bytes, require_size
from robustqa.errors import InputError, first_line

_BOM = "\ufeff"
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252", "latin_1"]


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str
    gzipped: bool

    @classmethod
    def open(cls, path: Path, gzipped: bool, encoding: str | None = None) -> "TextFile":
        content = read_bytes(path, 0 if gzipped or encoding else -1)
        if gzipped:
            _check_archive(path)
        elif encoding is None:
            from charset_normalizer import from_bytes  # slow to import

            # With one byte to judge by and no threshold, its only test is whether the file decodes.
            matches = from_bytes(content, 1, 1, math.inf, _ENCODINGS, preemptive_behaviour=False)
            encoding = min((name for match in matches for name in match.could_be_from_charset), key=_ENCODINGS.index)
        return cls(path, encoding or "utf-8", gzipped)

    def read(self, characters: int = -1) -> str:
        return "".join(self._pieces(characters, whole=True))

    def lines(self) -> Iterator[str]:
        """With their line ends as they are."""
        for number, line in enumerate(self._pieces(MAX_LINE_CHARACTERS + 1, whole=False), 1):
            if len(line) > MAX_LINE_CHARACTERS:
                raise InputError(f"{self.path}: line {number}: over the limit of {MAX_LINE_CHARACTERS:,} characters")
            yield line

    def _pieces(self, size: int, whole: bool) -> Iterator[str]:
        opener: Any = gzip.open if self.gzipped else open
        try:
            file: IO[str]
            with opener(self.path, "rt", encoding=self.encoding, newline="") as file:
                yield (file.read if whole else file.readline)(size).removeprefix(_BOM)
                if not whole:
                    yield from iter(lambda: file.readline(size), "")
        except UnicodeError:
            raise InputError(f"{self.path}: not {self.encoding} text; name its encoding with --encoding") from None


def _check_archive(path: Path) -> None:
    try:
        with gzip.open(path) as file:
            while file.read(2**22):
                require_size(path, file.tell(), decompressed=True)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: a damaged gzip file ({first_line(error)})") from None
