"""How a command behaves as a process: alone, or as one of those that a launcher starts."""

import ctypes
import logging
import os
import platform
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partialmethod

from tqdm import tqdm

from robustqa.api import console_log
from robustqa.errors import InputError

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


@contextmanager
def as_process(shares_work: bool) -> Iterator[bool]:
    """Gives whether this process leads, and so logs. SIGTERM unwinds as Ctrl-C does, removing half-written files."""
    several = int(os.environ.get("WORLD_SIZE", 1)) > 1
    if several and not shares_work:
        raise InputError("only train, evaluate and finetune on folders share their work; run this in one process")
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        # TensorBoard's thread would print a traceback for a full disk, which the main thread reports in one line.
        stack.callback(setattr, threading, "excepthook", loud := threading.excepthook)
        threading.excepthook = lambda raised: None if isinstance(raised.exc_value, OSError) else loud(raised)
        leads = not (several and int(os.environ.get("RANK", 0)))
        if not leads:
            tqdm.__init__ = partialmethod(tqdm.__init__, disable=True)  # type: ignore[method-assign, assignment]
            logging.getLogger("robustqa").setLevel(logging.ERROR)
        stack.enter_context(console_log())
        tune_process_memory()
        yield leads
    if several and "torch" in sys.modules and (distributed := sys.modules["torch"].distributed).is_initialized():
        distributed.barrier()
        distributed.destroy_process_group()


def tune_process_memory() -> None:
    """Settings for the whole process, so the command line makes them and the library does not."""
    # PyTorch and oneDNN each keep 1,024 compiled kernels, which comes to gigabytes when lengths vary.
    for variable in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
        os.environ.setdefault(variable, "320")
    # glibc would hand large blocks back to the kernel, only to fault them in again at the next step.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
