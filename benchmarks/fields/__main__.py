"""Exact-value F1 on the sheets, with paired intervals. Runs only what the results file lacks."""

import argparse
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.fields.data import SHEETS, Sheet, sheet, tuning_sheets
from benchmarks.fields.scoring import Result, Runner, ask_reader
from robustqa.cli.processes import tune_process_memory
from robustqa.data import ResultFile
from robustqa.encoder.hardware import Hardware
from robustqa.reports.intervals import gain_text
from robustqa.reports.tables import table
from robustqa.tasks.fields.spec import BASE_MODEL

RESULTS = Path(__file__).parents[1] / "results"
ROWS, NEXT_ROWS, _RESAMPLES = (16, 64), 16, 2000
SYSTEMS: dict[str, dict[str, Any]] = {
    "shipped": {},
    "frozen": {"model": BASE_MODEL},
    "leopard-untrained": {"head": "leopard"},
    "leopard": {"model": "save/fields/leopard-01"},
    "control": {"model": "save/fields/control-01"},
    "tagger": {"model": BASE_MODEL, "mode": "baseline", "check": False, "max_steps": 100, "lr": 1e-4},
    "without-g": {"head": "ridge"},
}
# These have the shipped model, or none.
WAYS = ("other-sheet", "listed-rows", "random-rows-0", "random-rows-1", "reader")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, default=Path("datasets/fields"))
    parser.add_argument("--systems", nargs="*", default=["shipped", "frozen"], help=", ".join([*SYSTEMS, *WAYS]))
    parser.add_argument("--sheets", nargs="+", default=SHEETS, choices=SHEETS)
    parser.add_argument("--own", type=json.loads, default={}, help='more systems, as {"name": {flags}}')
    parser.add_argument("--tune", action="store_true", help="score the held-out training domains, not the sheets")
    parser.add_argument("--far", action="store_true", help="as --tune, on domains made of relations")
    parser.add_argument("--rows", nargs="+", type=int, default=ROWS, choices=ROWS)
    parser.add_argument("--skip", nargs="+", type=int, default=[0], help="a sheet's first rows; each gets its tables")
    parser.add_argument("--draws", type=int, default=3, help="of 16 rows, from each tuning domain")
    parser.add_argument("--results-dir", type=Path, default=RESULTS)
    options = parser.parse_args()
    options.tune |= options.far
    tune_process_memory()
    results = ResultFile(options.results_dir / f"fields{'_tuning' * options.tune}.jsonl", Result, "system")
    runner, systems = cache(lambda name: Runner(**(SYSTEMS | options.own)[name])), [*options.systems, *options.own]
    for sheets in (_sheets(options, skip) for skip in options.skip):
        for system in systems:
            done = {(each.sheet, each.rows) for each in results.entries if each.system == system}
            for (name, rows), work in _work(system, sheets, runner):
                if (name, rows) not in done:
                    results.add(Result(system=system, sheet=name, rows=rows, hardware=str(Hardware.choose()), **work()))
        names = {name for name, _ in sheets}
        wanted = [each for each in results.entries if each.sheet in names and each.system in systems]
        print("", *tables(wanted, systems), sep="\n\n")


def _sheets(options: argparse.Namespace, skip: int) -> dict[tuple[str, int], Sheet]:
    if options.tune:
        return {
            (name, rows): own
            for rows in options.rows
            for name, own in tuning_sheets(options.data_dir, rows, options.draws if rows == ROWS[0] else 1, options.far)
        }
    return {
        (f"{name} after {skip}" if skip else name, rows): sheet(options.data_dir, name, rows, skip)
        for name, rows in product(options.sheets, options.rows)
        if skip + rows <= ROWS[-1]
    }


def _work(system: str, sheets: dict[tuple[str, int], Sheet], runner: Callable[[str], Runner]) -> Iterator[Any]:
    names = list(dict.fromkeys(name for name, _ in sheets))
    for (name, rows), own in sheets.items():
        if system == "reader":
            if rows == ROWS[0]:
                yield (name, rows), partial(ask_reader, own[1], own[0][0].columns)
        elif system == "other-sheet":
            yield (
                (name, rows),
                partial(runner("shipped").other_support, own, sheets[names[names.index(name) - 1], rows]),
            )
        elif system not in WAYS:
            yield (name, rows), lambda own=own: runner(system).own_support(own)
        elif rows == ROWS[1]:
            seed = None if system == "listed-rows" else int(system[-1])
            yield (name, ROWS[0] + NEXT_ROWS), partial(runner("shipped").more_rows, own, ROWS[0], NEXT_ROWS, seed)


def tables(results: Sequence[Result], systems: Sequence[str]) -> Iterator[str]:
    """One for each number of rows. The first system is compared with each other on the sheets that both have."""
    for rows in sorted({each.rows for each in results}):
        found = [{each.sheet: each for each in results if (each.system, each.rows) == (name, rows)} for name in systems]
        (first, *others) = found = [own for own in found if own]
        lines = [
            [f"{rows} rows", *first, "mean", "the first's lead (95%)", "reported: off by", "expected: off by", "ECE"]
        ]
        for own in found:
            shared = [name for name in first if name in own]
            scores = [f"{own[name].f1:.1f}" if name in own else "" for name in first]
            mean = f"{fmean(own[name].f1 for name in shared):.1f}" if len(shared) == len(first) else ""
            lead = gain_text(*_lead([(first[name], own[name]) for name in shared])) if own in others else ""
            off = [_off_by(own.values(), estimate) for estimate in ("reported", "expected")]
            error = fmean(each.calibration_error or 0 for each in own.values())
            lines.append([own[shared[0]].system, *scores, mean, lead, *off, f"{error:.2f}"])
            seconds = {name: f"{each.fit_seconds:.1f}" for name, each in own.items() if each.fit_seconds is not None}
            if seconds:
                lines.append(["its fit, s", *(seconds.get(name, "") for name in first), *[""] * 5])
        yield table(lines)


def _off_by(results: Iterable[Result], estimate: str) -> str:
    errors = [f1 - each.f1 for each in results if (f1 := getattr(each, estimate)) is not None]
    return f"{fmean(map(abs, errors)):.1f} (mean {fmean(errors):+.1f})" if errors else ""


def _lead(pairs: Sequence[tuple[Result, Result]]) -> tuple[float, float, float]:
    """Of the mean F1 over the sheets. Each sheet's scored rows are resampled, the same for both."""
    rng, leads = np.random.default_rng(0), []
    for pair in pairs:
        size = len(pair[0].counts)
        draws = rng.multinomial(size, np.full(size, 1 / size), _RESAMPLES)
        ours, theirs = (200 * sums[:, 0] / sums[:, 1:].sum(1) for sums in (draws @ each.counts for each in pair))
        leads.append(ours - theirs)
    low, high = np.percentile(np.mean(leads, 0), [2.5, 97.5])
    return fmean(ours.f1 - theirs.f1 for ours, theirs in pairs), low, high


if __name__ == "__main__":
    main()
