"""The few-shot benchmark's results: their file, and their tables."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from pydantic import BaseModel

from robustqa.data import ResultFile
from robustqa.errors import InputError
from robustqa.reports.intervals import gain_text, macro_mean_with_interval
from robustqa.reports.tables import table
from robustqa.tasks.classification.splits import BENCHMARK_TASKS


class Method(BaseModel):
    method: str
    settings: dict[str, Any]
    hardware: str


class Fit(BaseModel):
    method: str
    task: str
    shots: int
    split: int
    eval_rows: int
    accuracy: float

    @property
    def cell(self) -> tuple[str, int, int, int]:
        return self.task, self.shots, self.split, self.eval_rows


class Results(ResultFile[Method | Fit]):
    def __init__(self, path: Path) -> None:
        super().__init__(path, Method | Fit, "method")  # type: ignore[arg-type]

    @property
    def fits(self) -> list[Fit]:
        return [entry for entry in self.entries if isinstance(entry, Fit)]

    def declare(self, method: Method) -> None:
        """One name never mixes two sets of settings."""
        known = next((each for each in self.entries if isinstance(each, Method) and each.method == method.method), None)
        if known is None:
            self.add(method)
        elif changed := [name for name, value in known.settings.items() if method.settings.get(name) != value]:
            raise InputError(f"{self.path}: {method.method!r} was run with another {changed[0]}; pass a new --name")


# Grießhaber, Maucher and Vu (2023): BERT-base, the eleven tasks, ten splits, by examples of each class.
PUBLISHED = {
    "leopard": {4: 45.97, 8: 50.73, 16: 52.06},
    "delta": {4: 43.64, 8: 48.62, 16: 52.63},
    "zeta": {4: 48.59, 8: 53.47, 16: 55.30},
}
# Accuracy by (task, shots, split).
Grid = dict[tuple[str, int, int], float]


def grids_by_method(fits: Iterable[Fit]) -> dict[str, Grid]:
    grids: dict[str, Grid] = {}
    for fit in fits:
        grids.setdefault(fit.method, {})[fit.task, fit.shots, fit.split] = fit.accuracy
    return grids


def few_shot_tables(fits: Sequence[Fit], cells: Iterable[tuple[str, int, int]], against: str) -> str:
    """Methods that have not finished all of `cells` are named, and kept out of the means."""
    wanted, grids = list(cells), grids_by_method(fits)
    unfinished = [name for name, grid in grids.items() if not grid.keys() >= set(wanted)]
    grids = {name: {cell: grid[cell] for cell in wanted} for name, grid in grids.items() if name not in unfinished}
    tasks, shots = (list(dict.fromkeys(cell[part] for cell in wanted)) for part in (0, 1))
    parts = [_by_task(grids, tasks, int(count)) for count in shots]
    overall = [["overall", *(f"k = {count}" for count in shots), f"gain over {against} (95%)"]]
    for name, grid in grids.items():
        gain = gain_over(grid, grids[against]) if against in grids and name != against else ""
        overall.append([name, *(_overall(grid, int(count)) for count in shots), gain])
    if set(tasks) == set(BENCHMARK_TASKS):
        for name, published in PUBLISHED.items():
            figures = (f"{published[int(count)]:.1f}" if count in published else "" for count in shots)
            overall.append([f"published {name}, BERT-base", *figures, ""])
    legend = "Accuracy, as mean ± deviation over the splits. Intervals resample the splits of each task."
    parts += [table(overall), legend]
    return "\n\n".join(parts + [f"Not finished on these splits: {', '.join(unfinished)}"] * bool(unfinished))


def _by_task(grids: dict[str, Grid], tasks: Sequence[object], shots: int) -> str:
    rows = [[f"k = {shots}", *grids]]
    for task in tasks:
        columns = ([value for cell, value in grid.items() if cell[:2] == (task, shots)] for grid in grids.values())
        rows.append([str(task), *(_spread(fmean(values), values) if values else "" for values in columns)])
    return table(rows)


def _overall(grid: Grid, shots: int) -> str:
    """Tasks weigh alike. Where a split is unusable, its task's mean stands in for it in the deviation alone."""
    own = {(task, split): value for (task, count, split), value in grid.items() if count == shots}
    means = {task: fmean(value for (other, _), value in own.items() if other == task) for task, _ in own}
    splits = {split for _, split in own}
    return _spread(fmean(means.values()), [fmean(own.get((t, split), means[t]) for t in means) for split in splits])


def _spread(mean: float, values: Sequence[float]) -> str:
    return f"{mean:.1f} ± {stdev(values):.1f}" if len(values) > 1 else f"{mean:.1f}"


def gain_over(ours: Grid, theirs: Grid) -> str:
    """Over all k. A split's smaller sets lie within its larger ones, so they are resampled together."""
    gains: dict[str, dict[int, list[float]]] = {}
    for (task, shots, split), value in ours.items():
        gains.setdefault(task, {}).setdefault(split, []).append(value - theirs[task, shots, split])
    by_task = [([fmean(values) for values in splits.values()], list(splits)) for splits in gains.values()]
    if min(map(len, gains.values())) < 2:
        return f"{fmean(fmean(values) for values, _ in by_task):+.1f}"
    return gain_text(*macro_mean_with_interval(by_task, fewer=1))
