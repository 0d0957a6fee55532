"""The tables and the curves."""

from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from benchmarks.four_systems.runs import DECODERS
from robustqa.reports.intervals import gain_text, macro_mean_with_interval, mean_with_interval
from robustqa.reports.tables import table

Line = dict[str, Any]
Systems = Mapping[str, Sequence[Line]]
Groups = Mapping[str, Sequence[int]]  # each domain's questions' passages
Runs = Mapping[str, Sequence[Mapping[str, Any]]]  # each domain's scores, one for each seed


def report(systems: Systems, groups: Groups) -> str:
    tables = [_in_domain(systems)]
    shots = sorted({line["shots"] for lines in systems.values() for line in lines if "shots" in line})
    for count, when in product(shots, ("first", "last")):
        if all((runs := {name: _runs(lines, count, when) for name, lines in systems.items()}).values()):
            tables.append(_domains(f"k = {count}, {'step 0' if when == 'first' else 'tuned'}", runs, groups))
    for (name, lines), count in product(systems.items(), shots):
        if wrong := _runs(lines, count, "wrong_support"):
            gain = _gain(_runs(lines, count, "first"), wrong, groups)
            tables.append(f"{name}, k = {count}, step 0: its own support leads another domain's by {gain} F1")
    return "\n\n".join(tables)


def _runs(lines: Sequence[Line], shots: int | None, when: str) -> Runs:
    found = [line[when] for line in lines if line.get("shots") == shots and when in line]
    return {name: [own[name] for own in found if name in own] for each in found for name in each}


def _means(runs: Runs) -> list[str]:
    return [
        " / ".join(
            f"{fmean(fmean(run[decoder][metric] for run in own) for own in runs.values()):.1f}"
            for metric in ("EM", "F1")
        )
        for decoder in DECODERS
    ]


def _gain(ours: Runs, theirs: Runs, groups: Groups) -> str:
    """The interval leaves out the luck of the seeds, so each seed's gain follows it."""
    # For each domain, [seeds, questions].
    leads = [np.array([np.subtract(a["f1"], b["f1"]) for a, b in zip(ours[n], theirs[n], strict=True)]) for n in groups]
    gains = [(lead.mean(0).tolist(), own) for lead, own in zip(leads, groups.values(), strict=True)]
    by_seed = np.mean([lead.mean(1) for lead in leads], 0)
    each = f"; {', '.join(f'{gain:+.1f}' for gain in by_seed)}" if len(by_seed) > 1 else ""
    return gain_text(*macro_mean_with_interval(gains)) + each


def _in_domain(systems: Systems) -> str:
    rows = [["in-domain", "updates", "last loss", *DECODERS, "the inner step's change in query loss"]]
    for name, lines in systems.items():
        trained, change = [line for line in lines if "shots" not in line], ""
        if changes := [after - before for line in trained for before, after in line.get("query_loss", [])]:
            change = gain_text(*mean_with_interval(changes, range(len(changes))), digits=3)
        loss = fmean(loss for line in trained for loss in line["loss"][-3:])
        rows.append([name, str(trained[0]["updates"]), f"{loss:.2f}", *_means(_runs(trained, None, "last")), change])
    return table(rows)


def _domains(title: str, systems: Mapping[str, Runs], groups: Groups) -> str:
    first = next(iter(systems))
    rows = [[title, *groups, *DECODERS, f"F1 over {first} (95%)"]]
    for name, runs in systems.items():
        each = [f"{fmean(run['correct']['F1'] for run in runs[domain]):.1f}" for domain in groups]
        rows.append([name, *each, *_means(runs), "" if name == first else _gain(runs, systems[first], groups)])
    return table(rows)


def plot(systems: Systems, path: Path) -> None:
    figure = Figure(figsize=(9, 5.6), layout="constrained")
    panels = figure.subplots(2, 2, sharex=True)
    curves = {name: [line["curve"] for line in lines if "curve" in line] for name, lines in systems.items()}
    for axes, (decoder, metric) in zip(panels.flat, product(DECODERS, ("EM", "F1")), strict=True):
        axes.set_xscale("symlog", base=2, linthresh=1, linscale=0.5)
        for name, own in ((name, own) for name, own in curves.items() if own):
            means = np.mean([[at[decoder][metric] for at in curve] for curve in own], 0)
            axes.plot([at["step"] for at in own[0]], means, marker=".", label=name)
        axes.xaxis.set_major_formatter(ScalarFormatter())
        axes.set_title(f"{metric}, {decoder} decoder", fontsize=11)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.25)
    figure.supxlabel("fine-tuning step", fontsize=11)
    figure.legend(
        *panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=len(curves), frameon=False
    )
    figure.savefig(path, dpi=100)
