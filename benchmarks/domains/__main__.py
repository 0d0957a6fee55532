"""Score systems at k = 0, 16 and 127 on seven target domains. A repeated command runs only what is missing."""

import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

from benchmarks.domains.data import EXTRA, ROBUSTQA
from benchmarks.domains.runs import Runner
from benchmarks.domains.scores import Run, ScoreFile
from benchmarks.domains.systems import SEEDS_BY_SHOTS, SYSTEMS, System
from benchmarks.domains.tables import f1_table
from benchmarks.harness import argument_parser, hardware_stamp
from robustqa.tasks.qa.spec import STRONG_READER


def parse(arguments: Sequence[str] | None) -> Namespace:
    parser = argument_parser(__doc__)
    parser.set_defaults(model=STRONG_READER)
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--own", type=System.model_validate_json, help="one more system, as JSON: see systems.py")
    parser.add_argument("--against", choices=SYSTEMS, default="plain", help="the reference of the gains")
    parser.add_argument("--domains", nargs="+", choices=EXTRA + ROBUSTQA, default=EXTRA + ROBUSTQA)
    parser.add_argument("--halves", nargs="+", choices=["tune", "report"], default=["report"])
    parser.add_argument("--work-dir", type=Path, default=Path("save/domains"), help="keeps logits and frozen layers")
    return parser.parse_args(arguments)


def run_missing(options: Namespace, systems: Mapping[str, System], runner: Runner, scores: ScoreFile) -> None:
    hardware = hardware_stamp(options.precision)
    for (name, system), domain, shots in product(systems.items(), options.domains, SEEDS_BY_SHOTS):
        halves = [half for half in options.halves if runner.domain(domain).halves[half]]
        for k, seed in system.draws(shots):
            runs = {half: Run(system.identity, domain, half, k, seed) for half in halves}
            if missing := [half for half in halves if runs[half] not in scores.f1]:
                for half, f1 in runner.f1(system, domain, k, seed, missing).items():
                    scores.record(runs[half], f1, hardware)
                print(f"{name}, {domain}, k = {k}, seed {seed}: done", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse(arguments)
    chosen = {name: SYSTEMS[name] for name in (*options.systems, options.against)}
    chosen |= {"own": options.own} if options.own else {}
    systems = {name: each.model_copy(update={"model": each.model or options.model}) for name, each in chosen.items()}
    runner = Runner(options.data_dir, options.precision, options.work_dir)
    scores = ScoreFile(options.results_dir / "domains.jsonl")
    run_missing(options, systems, runner, scores)
    for half, family, shots in product(options.halves, (EXTRA, ROBUSTQA), SEEDS_BY_SHOTS):
        domains = [runner.domain(name) for name in family if name in options.domains]
        if domains := [domain for domain in domains if domain.halves[half]]:
            print(f1_table(scores, systems, options.against, domains, half, shots), end="\n\n")


if __name__ == "__main__":
    main()
