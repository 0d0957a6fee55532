"""The classifier paper's table: its ten presets at one budget, the ridge head, and the references. It resumes."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from itertools import permutations
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.controls import Control, train_or_resume
from benchmarks.few_shot_tuning import TASKS as TUNING_TASKS
from benchmarks.harness import argument_parser
from benchmarks.stores import lower_layers_in
from robustqa.api.jobs.benchmark import benchmark
from robustqa.meta.features import Features
from robustqa.reports.few_shot import Fit, Grid, Results, gain_over, grids_by_method
from robustqa.reports.tables import table
from robustqa.tasks.classification.spec import CLASSIFICATION
from robustqa.tasks.spec import ENCODER

PRESETS = CLASSIFICATION.presets
PAPER = {name: own.stages["train"] for name, own in PRESETS.items() if own.purpose == PRESETS["leopard"].purpose}
RECIPE = "--mlp-init prototype --lr 1e-4 --inner-steps 1 --adapt-layers 0 --tasks-per-update 1 --max-steps 1000"
RECIPE += " --val-examples 10 --probe-episodes 0"
TRAINED = {name: ["--preset", name] for name in PAPER}
TRAINED["ridge"] = [*TRAINED["leopard"], "--head", "ridge", "--head-lr", "1e-4"]
TRAINED["control"] = [*TRAINED["leopard"], "--head-form", "prototypes"]  # how its heads start
SYSTEMS = ("frozen", *TRAINED, "finetuned")
ADDITIONS = {"association_share": (0, 0.25), "triplet_weight": (0, 0.5), "pooling": ("mean", "attention")}


class PairControl(Control):
    """Multi-task training on the texts of `leopard`'s episodes, which are two classes of a dataset."""

    def name_of(self, drawn: Features[Any]) -> str | None:
        return max(self.tasks, key=lambda name: np.isin(drawn.groups, self.tasks[name].groups).sum())


def named(system: str, options: Namespace) -> str:
    return f"{system}_{options.variant}" if options.variant and system != "frozen" else system


def methods_of(system: str, options: Namespace) -> dict[str, dict[str, Any]]:
    """The flags of `robustqa benchmark`, by row. "Frozen" is logistic regression, which suits the control too."""
    name = named(system, options)
    if system not in TRAINED:
        own = {"train_layers": options.train_layers, "lr": options.finetuned_lr} if system == "finetuned" else {}
        return {name: own | {"methods": [system], "reference_model": options.model}}
    run = str(options.save_dir / f"{name}-01")
    methods: dict[str, dict[str, Any]] = {}
    for number, layers in enumerate(options.target_layers if system != "control" else ()):
        steps = {"train_layers": layers, "max_steps": 0 if system == "ridge" and not layers else 30}
        methods[f"{name}, {layers} layers" if number else name] = {"methods": ["ours"], "model": run, **steps}
    if system in ("control", "leopard", "zeta"):
        methods[f"{name}, frozen"] = {"methods": ["frozen"], "reference_model": run}
    return methods


def additions(fits: Sequence[Fit]) -> str:
    """Each addition's mean effect, over the pairs of finished presets that differ in nothing else: at most four."""
    grids = grids_by_method(fits)
    cells = sorted({cell for grid in grids.values() for cell in grid})
    finished = [name for name in PAPER if len(grids.get(name, ())) == len(cells)]

    def mean(names: Sequence[str]) -> Grid:
        return {cell: fmean(grids[name][cell] for name in names) for cell in cells}

    rows = [["addition", "change in accuracy (95%)", "pairs"]]
    for key, (old, new) in ADDITIONS.items():
        pairs = [(a, b) for a, b in permutations(finished, 2) if PAPER[a][key] == old]
        if pairs := [(a, b) for a, b in pairs if {**PAPER[a], key: new} == PAPER[b]]:
            without, added = map(mean, zip(*pairs, strict=True))
            rows.append([f"{key} {new}", gain_over(added, without), ", ".join(map(" to ".join, pairs))])
    return table(rows)


def run(system: str, options: Namespace, flags: Sequence[str], scoring: Mapping[str, Any]) -> None:
    """Trains only if a row lacks fits, so a finished row needs no checkpoint."""
    methods, fits = methods_of(system, options), Results(scoring["results"]).fits
    cells = {name: {fit.cell for fit in fits if fit.method == name} for name in ("majority", *methods)}
    if all(own >= cells["majority"] for own in cells.values()):
        return
    if system in TRAINED:
        own = [*TRAINED[system], *RECIPE.split(), "--train-layers", options.train_layers, "--model", options.model]
        own += ["--data-dir", options.data_dir, "--precision", options.precision, *flags]
        if code := train_or_resume(named(system, options), options.save_dir, own, PairControl):
            raise SystemExit(code)
    for name, method in methods.items():
        benchmark(**scoring, **method, name=name)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argument_parser(f"{__doc__} Other flags go to `robustqa train`.")
    parser.set_defaults(model=ENCODER)
    parser.add_argument("--systems", nargs="*", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--train-layers", type=int, default=2, help="of every system that trains, and at least 1")
    parser.add_argument(
        "--target-layers", nargs="+", type=int, default=[0], help="that a target task trains; a row each"
    )
    parser.add_argument("--finetuned-lr", type=float, default=2e-4, help="the rate of that reference")
    parser.add_argument("--tasks", help="separated by commas (default: the paper's eleven)")
    parser.add_argument("--tune", action="store_true", help="score on the two tuning tasks, in a file of their own")
    parser.add_argument("--variant", help="what tells these runs and rows from those with other flags")
    parser.add_argument("--shots", nargs="+", type=int, default=[4, 8, 16])
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--eval-rows", type=int, default=500)
    parser.add_argument("--against", default="frozen", help="the row that gains are measured from")
    parser.add_argument("--save-dir", type=Path, default=Path("save/ten_presets"), help="one for each model and recipe")
    options, flags = parser.parse_known_args(arguments)
    scoring = {name: getattr(options, name) for name in ("tasks", "shots", "splits", "eval_rows", "precision")}
    scoring |= {"data_dir": options.data_dir / "leopard", "results": options.results_dir / "ten_presets.jsonl"}
    if options.tune:
        scoring |= {"tasks": ",".join(TUNING_TASKS), "results": options.results_dir / "ten_presets_tuning.jsonl"}
    benchmark(**scoring, methods=["majority"])
    with lower_layers_in(options.save_dir, options.train_layers):
        for system in options.systems:
            run(system, options, flags, scoring)
    tables = benchmark(**scoring, methods=["majority"], against=options.against)
    print(tables, additions(Results(scoring["results"]).fits), sep="\n\n")


if __name__ == "__main__":
    main()
