"""Where the package's log goes while a job runs."""

import logging
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path

from tqdm import tqdm

from robustqa.data import protecting_inputs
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
    level = logger.level
    logger.setLevel(level or logging.INFO)
    logger.addHandler(handler)
    try:
        with closing(handler):
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def console_log() -> AbstractContextManager[None]:
    """On standard error, so that standard output holds results alone."""
    return _logging_to(_AboveProgressBars(), "%(message)s")


def file_log(path: Path) -> AbstractContextManager[None]:
    return _logging_to(_ToFile(path, encoding="utf-8"), "[%(asctime)s] %(message)s")


@contextmanager
def job() -> Iterator[None]:
    """Decorates a job: it cannot write over its inputs, and logs to the console unless logging is set up already."""
    with protecting_inputs(), nullcontext() if logging.getLogger("robustqa").hasHandlers() else console_log():
        yield
