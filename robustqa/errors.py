"""The one error that users are meant to see, and parts of messages to them."""

import re
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from pydantic import ValidationError

Location = tuple[int | str, ...]
_DOCUMENTS = {
    "bm25s": "bm25s",
    "bs4": "beautifulsoup4",
    "docx": "python-docx",
    "markdown_it": "markdown-it-py",
    "pypdfium2": "pypdfium2",
    "Stemmer": "PyStemmer",
}


class InputError(ValueError):
    """A fault that the user can mend. Its message is one line: the file or flag, the place and the cause."""


def first_line(error: BaseException) -> str:
    return next((line.strip() for line in str(error).splitlines() if line.strip()), type(error).__name__)


@contextmanager
def reported_as(message: Callable[[str], str]) -> Iterator[None]:
    """Around a library that raises many types, even a bare Exception. `message` takes the fault's first line."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(message(first_line(error))) from None


def json_path(location: Location) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")


def describe(error: ValidationError, name_place: Callable[[Location], str] = json_path) -> str:
    """The first fault that pydantic found, as `place: cause`."""
    fault = error.errors()[0]
    cause = fault["msg"].removeprefix("Value error, ")
    place = name_place(fault["loc"])
    return f"{place}: {cause}" if place else cause


def missing_extra(*packages: str) -> str:
    """What to do about optional packages that are not installed, or nothing."""
    if any(name in _DOCUMENTS and not find_spec(name) for name in packages):
        packages = tuple(_DOCUMENTS)  # or each kind of file would ask for its own
    missing = " ".join(_DOCUMENTS.get(name, name) for name in packages if not find_spec(name))
    return missing and f"this needs `pip install {missing}`"


def shell_word(value: object) -> str:
    """For a command that is printed to be pasted, in this system's shell."""
    if sys.platform == "win32":
        return f'"{value}"' if re.search(r"[^\w\\/:.-]", str(value)) else str(value)
    return shlex.quote(str(value))
