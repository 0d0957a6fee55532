"""Each system under each head, against its wrong support and the other systems."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from robustqa.reports.intervals import gain_text, macro_mean_with_interval
from robustqa.reports.tables import table

Line = dict[str, Any]
# Each row is compared with these systems under its own head, and with the control under its tuned heads.
_SYSTEMS, _TUNED = ("untrained", "control"), (("control", "steps"), ("control", "tuned ridge"))


def report(lines: Sequence[Line], question: str) -> str:
    """Seeds are averaged for each task, and 95% intervals resample tasks."""
    found: dict[tuple[str, str], dict[str, list[Line]]] = {}
    for line in lines:
        if line["question"] == question:
            found.setdefault((line["system"], line["head"]), {}).setdefault(line["task"], []).append(line)

    def f1(row: tuple[str, str], support: str = "right") -> list[float]:
        return [fmean(line[support] for line in own) for _, own in sorted(found[row].items())]

    def lead(row: tuple[str, str], other: tuple[str, str]) -> str:
        return _gain(f1(row), f1(other)) if other in found and other != row else ""

    titles = [f"question {question}", "own support", "another's", "difference"]
    rows = [[*titles, *(f"over {name}" for name in (*_SYSTEMS, *map(", ".join, _TUNED)))]]
    for row in sorted(found, key=lambda row: row[1]):
        right, wrong = f1(row), f1(row, "wrong")
        leads = [lead(row, other) for other in (*((name, row[1]) for name in _SYSTEMS), *_TUNED)]
        rows.append([", ".join(row), f"{fmean(right):.1f}", f"{fmean(wrong):.1f}", _gain(right, wrong), *leads])
    return table(rows)


def _gain(ours: Sequence[float], theirs: Sequence[float]) -> str:
    gains = [one - other for one, other in zip(ours, theirs, strict=True)]
    return gain_text(*macro_mean_with_interval([(gains, range(len(gains)))], fewer=1))
