"""Whole commands and Reader calls, as a user meets them."""

import json
import math
import os
import subprocess
import sys
import tempfile
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.harness import examples_in, in_fresh_process, peak_memory_gb, timed
from benchmarks.references import BATCH_SIZE
from robustqa import Reader
from robustqa.cli.main import main
from robustqa.tasks.qa.download import write_squad
from robustqa.tasks.qa.spec import IN_DOMAIN, OUT_OF_DOMAIN
from robustqa.training.runs.folder import RunFolder


def run_command(options: Namespace, scratch: Path, *arguments: Any) -> dict[str, float]:
    """Time and peak memory of a `robustqa` command, from a cold start with an empty feature cache."""
    shared = ["--model", options.model, "--precision", options.precision, "--device", "cpu", "--save-dir", scratch]
    seconds, peak = timed(in_fresh_process, _command, [str(part) for part in (*arguments, *shared)], scratch)
    return {"seconds": seconds, "peak_gb": peak}


def _command(arguments: list[str], scratch: Path) -> float:
    os.environ["ROBUSTQA_CACHE"] = str(scratch / "cache")
    sys.stdout = sys.stderr
    if main(arguments):
        raise RuntimeError(f"robustqa {' '.join(arguments)} failed")
    return peak_memory_gb()


def finetune(options: Namespace) -> dict[str, Any]:
    """The whole out-of-domain fine-tune, with the amount of work that the course recipe would do in its place."""
    task = Reader.from_pretrained(options.model)._task
    windows = {
        split: len(task.features(examples_in(options.data_dir / f"oodomain_{split}", OUT_OF_DOMAIN)))
        for split in ("train", "val")
    }
    with tempfile.TemporaryDirectory() as scratch:
        flags = ["--preset", "cpu", "--eval-every", 5, "--data-dir", options.data_dir, "--run-name", "run"]
        result = run_command(options, Path(scratch), "finetune", *flags)
        last = RunFolder(Path(scratch, "run-01")).summary().last
        history = [json.loads(line) for line in Path(scratch, "run-01", "metrics.jsonl").read_bytes().splitlines()]
    epochs = last.step / math.ceil(windows["train"] / BATCH_SIZE)
    validations = sum("val/F1" in line for line in history)
    work = {"trained_windows": round(epochs) * windows["train"], "validated_windows": validations * windows["val"]}
    return result | work | {"steps": last.step, "last": last.scores.pooled}


def adapt(options: Namespace) -> dict[str, Any]:
    return in_fresh_process(_adapt, options)


def _adapt(options: Namespace) -> dict[str, Any]:
    """Three sets of 16 RACE examples, each on a newly loaded Reader, with the library's default allocator."""
    top_two: dict[str, Any] = {"preset": "cpu", "batch_size": 8, "mentions": "given", "answer_style": "off"}
    top_two |= {"excerpt": 0, "num_epochs": 6}
    race = examples_in(options.data_dir / "oodomain_train", "race")
    rows = [{"question": each.question, "context": each.context, "answer": each.answers[0].text} for each in race]
    seconds = []
    for first in (0, 16, 32):
        reader = Reader.from_pretrained(options.model, device="cpu", precision=options.precision, **top_two)
        seconds.append(timed(reader.adapt, rows[first : first + 16])[0])
    return {"seconds": seconds, "peak_gb": peak_memory_gb()}


def scaling(options: Namespace) -> dict[str, Any]:
    """Read, tokenise and make two meta-updates, on real questions repeated with a mark that makes each copy new."""
    real = {name: examples_in(options.data_dir / "indomain_train", name) for name in IN_DOMAIN.split(",")}
    results = {}
    for total in (25_000, 250_000):
        with tempfile.TemporaryDirectory() as scratch:
            for folder in ("indomain_train", "indomain_val"):
                Path(scratch, folder).mkdir()
            for name, examples in real.items():
                copies = (divmod(index, len(examples)) for index in range(math.ceil(total / len(real))))
                marked = (
                    replace(examples[row], id=f"{copy}-{row}", context=f"{examples[row].context} {copy}")
                    for copy, row in copies
                )
                write_squad(Path(scratch, "indomain_train", name), marked)
                write_squad(Path(scratch, "indomain_val", name), examples[:4])
            flags = ["--max-steps", 2, "--tasks-per-update", 1, "--inner-steps", 1, "--head-examples", 8]
            results[str(total)] = run_command(options, Path(scratch), "train", "--data-dir", scratch, *flags)
    return results


def start_up(options: Namespace) -> dict[str, float]:
    def seconds(expected_exit: int, *arguments: str) -> float:
        command = [sys.executable, "-m", "robustqa", *arguments]
        runs = [timed(lambda: subprocess.run(command, capture_output=True).returncode) for _ in range(9)]
        if any(code != expected_exit for _, code in runs):
            raise RuntimeError(f"robustqa {' '.join(arguments)} did not exit with {expected_exit}")
        return median(time for time, _ in runs)

    return {"help": seconds(0, "train", "--help"), "refusal": seconds(2, "train", "--mode", "both")}
