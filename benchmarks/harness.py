"""What the benchmarks share: their data, their worker processes and their result files."""

import argparse
import multiprocessing
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from robustqa.cli.processes import tune_process_memory
from robustqa.data.files.json_files import write_json
from robustqa.data.folders import read_datasets
from robustqa.encoder.hardware import Hardware
from robustqa.meta.learner import Learner
from robustqa.tasks.qa.examples import QAExample
from robustqa.tasks.qa.spec import QA, SQUAD_MODEL
from robustqa.tasks.qa.task import QATask
from robustqa.training.checkpoint import load_learner


def argument_parser(description: str | None, device: str = "auto") -> argparse.ArgumentParser:
    """The default precision is the one that suits `device`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data-dir", type=Path, default=Path("datasets"))
    parser.add_argument("--model", default=SQUAD_MODEL)
    parser.add_argument("--precision", choices=["bf16", "fp32"], default=Hardware.choose(device).precision)
    parser.add_argument("--results-dir", type=Path, default=Path(__file__).parent / "results")
    return parser


def examples_in(folder: Path, names: str) -> list[QAExample]:
    return [example for each in read_datasets(folder, names.split(","), QA.examples).values() for example in each]


def our_learner(model: str, precision: str, device: str = "auto") -> Learner:
    """Set up as the command line does it."""
    tune_process_memory()
    return load_learner(model, QATask, Hardware.choose(device, precision), {})


def encodings_remembered(encoder: Any, seen: dict[bytes, torch.Tensor]) -> AbstractContextManager[Any]:
    """Encode each row once, into `seen`. For a benchmark of accuracy, while the encoder does not change."""
    encode = encoder.forward

    def remembered(rows: Sequence[Any]) -> torch.Tensor:
        if new := [row for row in rows if row.input_ids.tobytes() not in seen]:
            parts = encode(new).split([len(row) for row in new])
            seen.update(zip((row.input_ids.tobytes() for row in new), parts, strict=True))
        return torch.cat([seen[row.input_ids.tobytes()] for row in rows])

    return patch.object(encoder, "forward", remembered)


def peak_memory_gb() -> float:
    """This process's peak resident memory, on Linux. `ru_maxrss` would count the parent's too."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e9


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - started, result


def fresh_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn"))


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with fresh_process() as process:
        return process.submit(function, *arguments).result()


_COMMAND = """
import pathlib, sys
from robustqa.cli.main import main
code = main()
print(pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
sys.exit(code)
"""


def whole_command(*arguments: object) -> dict[str, float]:
    """From a cold start, on Linux."""
    command = [sys.executable, "-c", _COMMAND, *map(str, arguments)]
    seconds, output = timed(subprocess.check_output, command)
    return {"seconds": round(seconds, 1), "peak_gb": round(int(output.split()[-1]) * 1024 / 1e9, 2)}


_resident: dict[str, Callable[..., Any]] = {}


def _settle(build: Callable[[], Callable[..., Any]]) -> None:
    _resident["work"] = build()


def _work(job: Any) -> tuple[float, Any, float]:
    return *timed(_resident["work"], job), peak_memory_gb()


@contextmanager
def _resident_process(build: Callable[[], Callable[..., Any]]) -> Iterator[Callable[[Any], Any]]:
    with fresh_process() as process:
        process.submit(_settle, build).result()
        yield lambda job: process.submit(_work, job).result()


def race(
    contenders: Mapping[str, Callable[[], Callable[..., Any]]], warm_up: Any, jobs: Sequence[Any]
) -> dict[str, Any]:
    """Give every job to every contender in turn, so that a slow minute of the machine falls on all alike.

    Each contender has its own process, allocator settings and peak memory. Only one runs at a time.
    """
    results: dict[str, Any] = {name: {"seconds": [], "outputs": []} for name in contenders}
    with ExitStack() as stack:
        workers = {name: stack.enter_context(_resident_process(build)) for name, build in contenders.items()}
        for worker in workers.values():
            worker(warm_up)
        for job in jobs:
            for name, worker in workers.items():
                seconds, output, results[name]["peak_gb"] = worker(job)
                results[name]["seconds"].append(seconds)
                results[name]["outputs"].append(output)
                print(f"  {name}: {seconds:.1f} s", file=sys.stderr)
    return results


def hardware_stamp(precision: str, device: str = "auto") -> str:
    """How a result file names this machine."""
    return str(Hardware.choose(device, precision))


def save_results(path: Path, precision: str, results: Mapping[str, Any], device: str = "auto") -> None:
    versions = {package: version(package) for package in ("robustqa", "torch", "transformers")}
    write_json(path, {**results, "hardware": hardware_stamp(precision, device), "versions": versions})
