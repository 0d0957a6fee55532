"""Kill a run at random moments, fill its disk, and check that it still ends with an unbroken run's weights."""

import argparse
import multiprocessing
import os
import random
import resource
import signal
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from robustqa import Reader
from robustqa.cli.main import main as robustqa
from robustqa.training.runs.folder import RunFolder
from robustqa.training.trainer import Trainer

ROOT = Path(__file__).parents[1]
FAULTS = ("SIGKILL", "SIGKILL in a save", "SIGTERM", "SIGINT", "full disk")
_PRELOADED = [
    "robustqa.api.reader",
    "robustqa.training.runs.loop",
    "robustqa.tasks.qa.squad_metric",
    "sklearn.metrics",
]


def start(target: Callable[..., None], *arguments: Any) -> BaseProcess:
    """A real process, forked from a server that has already paid for the imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    process = context.Process(target=target, args=arguments)
    process.start()
    return process


@dataclass(frozen=True)
class Fault:
    """`luck`, from 0 to 1, picks the moment: a delay, a file operation, or the bytes that still fit in a file."""

    kind: str
    luck: float

    def arm(self) -> None:
        if self.kind == "full disk":
            resource.setrlimit(resource.RLIMIT_FSIZE, (int(2 ** (10 + 9 * self.luck)), resource.RLIM_INFINITY))
        elif self.kind == "SIGKILL in a save":
            countdown = iter(range(int(20 * self.luck), -1, -1))
            for name in ("fsync", "replace", "rename"):
                setattr(os, name, _dying(getattr(os, name), lambda: next(countdown) == 0))
        else:
            threading.Timer(0.3 * self.luck, os.kill, (os.getpid(), getattr(signal, self.kind))).start()


def _dying(operation: Callable[..., Any], now: Callable[[], bool]) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        if now():
            os.kill(os.getpid(), signal.SIGKILL)
        return operation(*arguments, **options)

    return call


def _command(arguments: list[str], fault: Fault | None, output: Any) -> None:
    for stream in (1, 2):
        os.dup2(output.fileno(), stream)
    step = Trainer.step

    def arming(trainer: Trainer) -> float:
        Trainer.step = step  # type: ignore[method-assign]
        if fault:
            fault.arm()
        return step(trainer)

    Trainer.step = arming  # type: ignore[method-assign, assignment]
    raise SystemExit(robustqa(arguments))


def _run(arguments: Sequence[Any], fault: Fault | None = None) -> tuple[int | None, str]:
    reader, writer = multiprocessing.Pipe(duplex=False)
    process = start(_command, list(map(str, arguments)), fault, writer)
    writer.close()
    with reader, os.fdopen(os.dup(reader.fileno())) as output:
        text = output.read()
    process.join()
    return process.exitcode, text


def survive(folder: Path, faults: Sequence[Fault], steps: int) -> None:
    """Raises unless every fault stops the run cleanly with a checkpoint that loads, and the end is the same."""
    flags = ["train", "--model", ROOT / "tests/formats/run-1", "--data-dir", ROOT / "robustqa/data/sample"]
    flags += ["--train-datasets", "almanac,bulletin", "--save-dir", folder, "--max-steps", steps, "--lr", 0.003]
    flags += ["--batch-size", 4, "--inner-steps", 1, "--tasks-per-update", 1, "--probe-episodes", 0, "--device", "cpu"]
    flags += ["--head-examples", 4, "--eval-every", 3, "--save-every", 1]
    unbroken, broken = RunFolder(folder / "unbroken-01"), RunFolder(folder / "broken-01")
    _require(_run([*flags, "--run-name", "unbroken"])[0] == 0, "the unbroken run failed")
    arguments = [*flags, "--run-name", "broken"]
    for fault in faults:
        code, output = _run(arguments, fault)
        expected = {"full disk": 2, "SIGTERM": 130, "SIGINT": 130}.get(fault.kind, -signal.SIGKILL)
        _require(code == expected and "Traceback" not in output, f"{fault}: exit {code}\n{output}")
        Reader.from_pretrained(broken.checkpoint)
        arguments = ["train", "--resume", broken.path]
    _require(_run(arguments)[0] == 0, "the last resume failed")
    histories = [[line | {"seconds": 0} for line in run.history()] for run in (unbroken, broken)]
    _require(histories[0] == histories[1], "the histories differ")
    for path in unbroken.checkpoint.glob("*.safetensors"):
        _require(path.read_bytes() == (broken.checkpoint / path.name).read_bytes(), f"{path.name} differs")
    _require({path.name for path in broken.path.glob(".*")} <= {".lock"}, "half-written files were left")


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise RuntimeError(otherwise)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    rng = random.Random(parser.parse_args().seed)
    kinds = [kind for kind, count in zip(FAULTS, (10, 10, 2, 2, 4), strict=True) for _ in range(count)]
    with tempfile.TemporaryDirectory() as scratch:
        survive(Path(scratch), [Fault(kind, rng.random()) for kind in rng.sample(kinds, len(kinds))], steps=200)
    print(f"The same weights and history as an unbroken run, after {dict(Counter(kinds))}")


if __name__ == "__main__":
    main()
