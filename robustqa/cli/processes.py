"""How a command behaves as a process: alone, or as one of those that a launcher starts."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from io import StringIO
from typing import Any

from robustqa.errors import InputError

_SHARED_COMMANDS = ("train", "finetune", "evaluate", "experiment")


@contextmanager
def one_voice(command: str, flags: Any) -> Iterator[None]:
    """Only the first process logs and prints. SIGTERM unwinds as Ctrl-C does, so half-written files are removed."""
    several = int(os.environ.get("WORLD_SIZE", 1)) > 1
    if several and (command not in _SHARED_COMMANDS or (command == "finetune" and flags.file)):
        raise InputError("only train, evaluate and finetune on folders share their work; run this in one process")
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        # TensorBoard's thread would print a traceback for a full disk, which the main thread reports in one line.
        stack.callback(setattr, threading, "excepthook", loud := threading.excepthook)
        threading.excepthook = lambda raised: None if isinstance(raised.exc_value, OSError) else loud(raised)
        if several and int(os.environ.get("RANK", 0)):
            import logging

            os.environ["TQDM_DISABLE"] = "1"
            logging.getLogger("robustqa").setLevel(logging.ERROR)
            stack.enter_context(redirect_stdout(StringIO()))
        else:
            from robustqa.cli.console import console_log

            stack.enter_context(console_log())
        yield
    if several:
        distributed = sys.modules["torch"].distributed if "torch" in sys.modules else None
        if distributed and distributed.is_initialized():
            distributed.barrier()
            distributed.destroy_process_group()
