"""Meta-train plain DistilBERT in mode fine, train its control, and score both on held-out tasks. It resumes."""

from argparse import Namespace
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from benchmarks.controls import train_or_resume
from benchmarks.finer.data import SOURCES, Tasks, read_tasks, write_folder
from benchmarks.finer.scoring import EXCERPT, copy_projection_to_generator, scores
from benchmarks.harness import argument_parser, encodings_remembered, hardware_stamp, our_learner
from robustqa.data import ResultFile
from robustqa.heads.leopard import LeopardHead
from robustqa.heads.settings import HeadSettings
from robustqa.reports.intervals import gain_text, macro_mean_with_interval
from robustqa.reports.tables import table
from robustqa.tasks.spec import ENCODER

RECIPE = f"--train-datasets * --excerpt {EXCERPT} --question-dropout 0.5 --mlp-init prototype --batch-size 8"
RECIPE += " --inner-steps 0 --adapt-layers 0 --tasks-per-update 1 --train-layers 2 --lr 1e-4 --head-lr 1e-4"
RECIPE += " --max-steps 1000 --val-examples 2 --probe-episodes 0"
SYSTEMS, HEADS = ("untrained", "control", "meta"), ("leopard", "ridge")
Line = dict[str, Any]


def trained(system: str, tasks: Tasks, options: Namespace, flags: Sequence[str]) -> str:
    """The model's name or folder."""
    if system == "untrained":
        return str(options.model)
    save_dir, control = options.save_dir / options.source, system.startswith("control")
    write_folder(tasks, data := save_dir / ("apart" if control else "together"), control)
    own = ["--mode", "multi" if control else "fine", "--model", options.model, "--precision", options.precision]
    if code := train_or_resume(
        system, save_dir, [*RECIPE.split(), *own, "--train-dir", data, "--val-dir", data, *flags]
    ):
        raise SystemExit(code)
    return str(save_dir / f"{system}-01")


def measure(system: str, model: str, tasks: Tasks, precision: str) -> list[Line]:
    learner = our_learner(model, precision)
    torch.manual_seed(0)
    if not learner.head.generates:
        learner.add_generator(HeadSettings(mlp_init="prototype"))
    if system.startswith("control") and isinstance(learner.head, LeopardHead):
        copy_projection_to_generator(learner.head)
    with encodings_remembered(learner.encoder, {}):
        lines = [{"head": "leopard"} | line for line in scores(learner, tasks)]
        learner.add_generator(HeadSettings(head="ridge"))
        return lines + [{"head": "ridge"} | line for line in scores(learner, tasks)]


def report(lines: Sequence[Line], systems: Sequence[str], question: str) -> str:
    """95% intervals resample tasks."""

    def f1(system: str, head: str, support: str) -> list[float]:
        return [
            each[support]
            for each in lines
            if (each["system"], each["head"], each["question"]) == (system, head, question)
        ]

    def gain(ours: list[float], theirs: list[float]) -> str:
        gains = [one - other for one, other in zip(ours, theirs, strict=True)]
        return gain_text(*macro_mean_with_interval([(gains, range(len(gains)))], fewer=1))

    references = [name for name in SYSTEMS[:2] if name in systems]
    rows = [[f"question {question}", "own support", "another's", "difference", *(f"over {r}" for r in references)]]
    for head, system in product(HEADS, systems):
        right, wrong = f1(system, head, "right"), f1(system, head, "wrong")
        leads = ["" if system in (name, "untrained") else gain(right, f1(name, head, "right")) for name in references]
        rows.append([f"{system}, {head}", f"{fmean(right):.1f}", f"{fmean(wrong):.1f}", gain(right, wrong), *leads])
    return table(rows)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argument_parser(f"{__doc__} Other flags go to `robustqa train`.")
    parser.set_defaults(model=ENCODER)
    parser.add_argument("--source", choices=SOURCES, default=SOURCES[0], help="in fields/ or qa/ of --data-dir")
    parser.add_argument("--side", choices=["tune", "report"], default="report")
    parser.add_argument("--systems", nargs="+", default=SYSTEMS, help="a new name is a new run, with the other flags")
    parser.add_argument("--save-dir", type=Path, default=Path("save/finer"))
    options, flags = parser.parse_known_args(arguments)
    sides, results = (
        read_tasks(options.data_dir, options.source),
        ResultFile(options.results_dir / "finer.jsonl", Line, "system"),
    )
    asked = {"source": options.source, "side": options.side}

    def lines() -> list[Line]:
        return [line for line in results.entries if asked.items() <= line.items()]

    for system in options.systems:
        if not any(line["system"] == system for line in lines()):
            model, stamp = trained(system, sides["train"], options, flags), hardware_stamp(options.precision)
            for line in measure(system, model, sides[options.side], options.precision):
                results.add({"system": system} | asked | line | {"flags": " ".join(flags), "hardware": stamp})
    print(*(report(lines(), options.systems, question) for question in ("hidden", "shown")), sep="\n\n")


if __name__ == "__main__":
    main()
