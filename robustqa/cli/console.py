"""Where the package's log goes while a command runs."""

import logging
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from tqdm import tqdm

from robustqa.errors import InputError


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)


class _ToFile(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk ends the command with one line, where logging would print a traceback and go on."""
        raise InputError(f"{self.baseFilename}: cannot write: {sys.exception()}")

    def close(self) -> None:
        with suppress(OSError):  # the same failure, on the same bytes
            super().close()


@contextmanager
def _logging_to(handler: logging.Handler, layout: str) -> Iterator[None]:
    handler.setFormatter(logging.Formatter(layout, datefmt="%m.%d.%y %H:%M:%S"))
    logger = logging.getLogger("robustqa")
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with closing(handler):
            yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def console_log() -> Iterator[None]:
    """On standard error, so that standard output holds results alone."""
    with _logging_to(_AboveProgressBars(), "%(message)s"):
        yield


@contextmanager
def file_log(path: Path) -> Iterator[None]:
    with _logging_to(_ToFile(path, encoding="utf-8"), "[%(asctime)s] %(message)s"):
        yield
