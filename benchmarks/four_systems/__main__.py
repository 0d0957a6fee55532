"""Train each system as `robustqa experiment --preset scratch` does, and fine-tune it on seven domains. It resumes."""

import json
from argparse import Namespace
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from benchmarks.controls import Control, trained_by
from benchmarks.domains.data import EXTRA, ROBUSTQA, Domain
from benchmarks.four_systems.control import CONTROL, FromAverageHead, without_episodes
from benchmarks.four_systems.report import Line, plot, report
from benchmarks.four_systems.runs import finetune, train
from benchmarks.harness import argument_parser, hardware_stamp
from benchmarks.stores import digest, lower_layers_in
from robustqa.api.jobs import experiment
from robustqa.cli.processes import tune_process_memory
from robustqa.data import ResultFile
from robustqa.tasks.spec import ENCODER, TOP_TWO_LAYERS
from robustqa.training.trainer import Trainer

SYSTEMS = experiment.SYSTEMS | {CONTROL: experiment.SYSTEMS["multi"]}
FAMILIES = {"robustqa": ROBUSTQA, "extra": EXTRA}
# What each stage changes of the preset. "large" trains six layers on whole windows, and wants a GPU.
_LARGE = {"train_layers": 6, "lr": 5e-5, "batch_size": 16, "excerpt": 0, "max_examples": 72_000, "val_examples": None}
BUDGETS: dict[str, tuple[Line, Line]] = {
    "small": ({}, {}),
    "large": (_LARGE, {"train_layers": 6, "lr": 3e-5, "val_examples": None}),
}


def lines_of(system: str, seed: int, options: Namespace, results: ResultFile[Line]) -> list[Line]:
    """The in-domain line, and one for each fine-tuning. Only what `results` lacks is run."""
    flags = {"preset": ["scratch"], "data_dir": options.data_dir, "precision": options.precision} | SYSTEMS[system]
    flags["seed"] = seed
    trained = {"system": system, "model": options.model, "train": options.train, "seed": seed}
    folder, stamp = options.work_dir / digest(trained), {"hardware": hardware_stamp(options.precision)}
    wanted = [trained | {"family": "in-domain"}] + [
        trained | {"family": family, "finetune": options.finetune, "half": options.half, "shots": shots}
        for shots, family in product(options.shots, options.families)
    ]

    def kept(key: Line) -> Line | None:
        return next((line for line in results.entries if all(line.get(name) == key[name] for name in key)), None)

    if not all(map(kept, wanted)) and not (folder.exists() and kept(wanted[0])):
        own = flags | {"model": options.model} | options.train
        with trained_by(Control if system == CONTROL else Trainer):
            found = train(without_episodes(own) if system == CONTROL else own, folder)
        if not kept(wanted[0]):
            results.add(wanted[0] | stamp | found)
    for key in (key for key in wanted if not kept(key)):
        domains = [Domain.read(options.data_dir, name) for name in FAMILIES[key["family"]]]
        checks = "first" if key["shots"] == options.shots[0] else "curve" if key["family"] == "robustqa" else ""
        checks = checks if options.half == "report" else ""
        own = flags | {"model": str(folder)} | options.finetune
        with trained_by(FromAverageHead if system == CONTROL else Trainer):
            results.add(key | stamp | finetune(own, domains, key["shots"], options.half, checks))
    return [*filter(None, map(kept, wanted))]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argument_parser(__doc__)
    parser.set_defaults(model=ENCODER)
    parser.add_argument(
        "--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS), help="the first is the reference"
    )
    parser.add_argument("--families", nargs="*", choices=FAMILIES, default=list(FAMILIES), help="none: only train")
    parser.add_argument("--shots", nargs="+", type=int, default=[16, 127])
    parser.add_argument("--seeds", nargs="+", type=int, default=[42], help="each trains every system anew")
    parser.add_argument("--budget", choices=BUDGETS, default="small")
    parser.add_argument("--half", choices=["tune", "report"], default="report", help="only extra has a half to tune on")
    parser.add_argument("--train", type=json.loads, default={}, help="settings of the first stage, as JSON")
    parser.add_argument("--finetune", type=json.loads, default={}, help="and of the second")
    parser.add_argument("--work-dir", type=Path, default=Path("save/four_systems"), help="needs about 10 GB")
    parser.add_argument("--picture", type=Path, help="where to draw the curves")
    options = parser.parse_args(arguments)
    if options.half == "tune" and "robustqa" in options.families:
        parser.error("--half tune needs --families extra")
    first, second = BUDGETS[options.budget]
    options.train, options.finetune = first | options.train, second | options.finetune
    tune_process_memory()
    results = ResultFile(options.results_dir / "four_systems.jsonl", Line, "system")
    trained = max((TOP_TWO_LAYERS | own)["train_layers"] for own in (options.train, options.finetune))
    with lower_layers_in(options.work_dir / digest(options.model, options.precision), trained):
        lines = {
            system: [line for seed in options.seeds for line in lines_of(system, seed, options, results)]
            for system in options.systems
        }
    domains = [Domain.read(options.data_dir, name) for family in options.families for name in FAMILIES[family]]
    print(report(lines, {domain.name: [each.group for each in domain.halves[options.half]] for domain in domains}))
    if options.picture:
        plot(lines, options.picture)


if __name__ == "__main__":
    main()
