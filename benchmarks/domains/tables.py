"""Mean F1 by domain, and paired gains over a reference system."""

from collections.abc import Mapping, Sequence

import numpy as np

from benchmarks.domains.data import Domain
from benchmarks.domains.scores import Run, ScoreFile
from benchmarks.domains.systems import System
from robustqa.reports.intervals import gain_text, macro_mean_with_interval
from robustqa.reports.tables import table
from robustqa.runtime.rows import Floats


def f1_table(
    scores: ScoreFile, systems: Mapping[str, System], against: str, domains: Sequence[Domain], half: str, shots: int
) -> str:
    """Seeds are averaged for each question, so an interval shows the luck of the passages and not of the seeds."""

    def f1(system: System, domain: Domain) -> Floats:
        runs = [Run(system.identity, domain.name, half, *draw) for draw in system.draws(shots)]
        return np.mean([scores.f1[run] for run in runs], 0)

    rows = [[f"{half}, k = {shots}", *(domain.name for domain in domains), "mean", f"over {against} (95%)"]]
    for name, system in systems.items():
        means = [f1(system, domain).mean() for domain in domains]
        gains = [
            (list(f1(system, domain) - f1(systems[against], domain)), [each.group for each in domain.halves[half]])
            for domain in domains
        ]
        gain = "" if name == against else gain_text(*macro_mean_with_interval(gains))
        rows.append([name, *(f"{mean:.1f}" for mean in (*means, np.mean(means))), gain])
    return table(rows)
