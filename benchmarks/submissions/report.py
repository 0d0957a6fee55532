"""Each recipe's F1 on the target domains, and its gain over the untouched reader."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from robustqa.reports.intervals import gain_text, macro_mean_with_interval
from robustqa.reports.tables import table
from robustqa.tasks.qa.examples import QAExample

Line = dict[str, Any]
UNTOUCHED = "untouched"


def _changes(own: Line | None, usual: Line) -> list[str]:
    """None is a stage that was not run."""
    if own is None:
        return []
    return [f"{key} {own.get(key, 'unset')}" for key in usual | own if own.get(key) != usual.get(key)]


def report(lines: Sequence[Line], train: Line, finetune: Line, domains: Mapping[str, Sequence[QAExample]]) -> str:
    """A row is named by what differs from `train` and `finetune`. The gain is the mean over the domains that it has."""
    recipes: dict[str, dict[str, list[int]]] = {}
    for line in lines:
        changes = _changes(line["train"], train) + [f"then {each}" for each in _changes(line["finetune"], finetune)]
        name = (", ".join(changes) or "the recipe") if line["train"] else UNTOUCHED
        if line["domain"] in domains:
            recipes.setdefault(name, {})[line["domain"]] = line["f1"]
    rows = [["F1", *domains, f"over {UNTOUCHED} (95%)"]]
    for name, own in recipes.items():
        gains = [
            (np.subtract(scores, recipes[UNTOUCHED][domain]).tolist(), [each.group for each in domains[domain]])
            for domain, scores in own.items()
        ]
        gain = "" if name == UNTOUCHED else gain_text(*macro_mean_with_interval(gains))
        rows.append([name, *(f"{fmean(own[domain]):.1f}" if domain in own else "" for domain in domains), gain])
    return table(rows)
