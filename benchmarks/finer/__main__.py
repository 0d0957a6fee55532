"""Meta-train plain DistilBERT in mode fine, train its control, and score both on held-out tasks. It resumes."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

import torch

from benchmarks.controls import train_or_resume
from benchmarks.finer.data import SOURCES, Tasks, read_tasks, write_folder
from benchmarks.finer.heads import Write, copy_projection_to_generator, penalised, stepped
from benchmarks.finer.report import Line, report
from benchmarks.finer.scoring import EXCERPT, scores
from benchmarks.harness import argument_parser, encodings_remembered, hardware_stamp, our_learner
from robustqa.data import ResultFile
from robustqa.heads.leopard import LeopardHead
from robustqa.heads.settings import HeadSettings
from robustqa.tasks.spec import ENCODER

RECIPE = f"--train-datasets * --excerpt {EXCERPT} --question-dropout 0.5 --mlp-init prototype --batch-size 8"
RECIPE += " --inner-steps 0 --adapt-layers 0 --tasks-per-update 1 --train-layers 2 --lr 1e-4 --head-lr 1e-4"
RECIPE += " --max-steps 1000 --val-examples 2 --probe-episodes 0"
SYSTEMS, SEED = ("untrained", "control", "meta"), 42


def trained(system: str, seed: int, tasks: Tasks, options: Namespace, flags: Sequence[str]) -> str:
    """The model's name or folder."""
    if system == "untrained":
        return str(options.model)
    save_dir, control = options.save_dir / options.source, system.startswith("control")
    write_folder(tasks, data := save_dir / ("apart" if control else "together"), control)
    own = ["--mode", "multi" if control else "fine", "--model", options.model, "--precision", options.precision]
    own += ["--train-dir", data, "--val-dir", data, "--seed", seed]
    name = system if seed == SEED else f"{system}-seed{seed}"
    if code := train_or_resume(name, save_dir, [*RECIPE.split(), *own, *flags]):
        raise SystemExit(code)
    return str(save_dir / f"{name}-01")


def measure(system: str, model: str, tasks: Tasks, tuning: Tasks, precision: str) -> list[Line]:
    learner, start = our_learner(model, precision), None
    torch.manual_seed(0)
    if not learner.head.generates:
        learner.add_generator(HeadSettings(mlp_init="prototype"))
    if system.startswith("control") and isinstance(learner.head, LeopardHead):
        copy_projection_to_generator(learner.head)
        start = learner.written[None]  # the mean of its training tasks' heads

    def lines(head: str, write: Write | None = None) -> list[Line]:
        return [{"head": head} | line for line in scores(learner, tasks, write)]

    def tuned(head: str, ways: Mapping[float, Write]) -> list[Line]:
        best = max(ways, key=lambda value: fmean(line["right"] for line in scores(learner, tuning, ways[value])))
        return [line | {"chosen": best} for line in lines(head, ways[best])]

    with encodings_remembered(learner.encoder, {}):
        found = lines("leopard") + tuned("steps", stepped(learner, start))
        learner.add_generator(HeadSettings(head="ridge"))
        return found + lines("ridge") + tuned("tuned ridge", penalised(learner))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argument_parser(f"{__doc__} Other flags go to `robustqa train`.")
    parser.set_defaults(model=ENCODER)
    parser.add_argument("--source", choices=SOURCES, default=SOURCES[0], help="in fields/ or qa/ of --data-dir")
    parser.add_argument("--side", choices=["tune", "report"], default="report")
    parser.add_argument("--systems", nargs="+", default=SYSTEMS, help="a new name is a new run, with the other flags")
    parser.add_argument("--seeds", nargs="+", type=int, default=[SEED], help="each trains the systems anew")
    parser.add_argument("--save-dir", type=Path, default=Path("save/finer"))
    options, flags = parser.parse_known_args(arguments)
    sides, results = (
        read_tasks(options.data_dir, options.source),
        ResultFile(options.results_dir / "finer.jsonl", Line, "system"),
    )
    lines = []
    for system in options.systems:
        for seed in [SEED] if system == "untrained" else options.seeds:
            asked = {"system": system, "source": options.source, "side": options.side, "seed": seed}
            if not any(asked.items() <= line.items() for line in results.entries):
                model, stamp = trained(system, seed, sides["train"], options, flags), hardware_stamp(options.precision)
                for line in measure(system, model, sides[options.side], sides["tune"], options.precision):
                    results.add(asked | line | {"flags": " ".join(flags), "hardware": stamp})
            lines += [line for line in results.entries if asked.items() <= line.items()]
    print(*(report(lines, question) for question in ("hidden", "shown")), sep="\n\n")


if __name__ == "__main__":
    main()
