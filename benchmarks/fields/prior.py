"""Learn how a sheet's habits write its calibration, and score that on corpora that it was not learned from."""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.fields.data import tuning_domains
from benchmarks.fields.kinds import KINDS, Texts, sheets_of_kind
from benchmarks.fields.scoring import Runner
from robustqa.cli.processes import tune_process_memory
from robustqa.heads.calibrating import most_probable
from robustqa.reports.intervals import gain_text, mean_with_interval
from robustqa.reports.tables import table
from robustqa.runtime.fields.decoding import UNCHANGED, Calibration, Candidates, decide
from robustqa.tasks.fields import fitting
from robustqa.tasks.fields.calibrating import PRIOR, calibrate, cases_of, habits_of
from robustqa.tasks.fields.metrics import count, scores_of

Prior = Sequence[Sequence[float]]
DRAWS = {6: 2, 16: 3, 48: 1}  # by the number of rows; long texts have one
_VALUES_A_SHEET = 30  # one with more counts as if it had so many


class Trial(NamedTuple):
    """A sheet, with the candidates of its labelled rows, each left out, and of its scored rows."""

    domain: str
    kind: str
    labelled: Texts
    left_out: Sequence[Candidates]
    scored: Texts
    found: Sequence[Candidates]

    @property
    def corpus(self) -> str:
        return self.domain.partition("/")[0]

    def f1(self, prior: Prior) -> float:
        calibration, _ = calibrate(self.labelled, self.left_out, prior)
        pairs = zip(self.scored, self.found, strict=True)
        return scores_of(count(each, decide(own, calibration).values) for each, own in pairs)["F1"]


def trials_of(runner: Runner, domains: Mapping[str, Texts]) -> Iterator[Trial]:
    for rows, name, kind in ((rows, *own) for rows in DRAWS for own in KINDS.items()):
        for domain, (labelled, scored) in sheets_of_kind(domains, kind, rows, 1 if kind.words else DRAWS[rows]):
            with patch.object(fitting, "calibrate", wraps=calibrate) as watched:
                runner.fit(labelled)
            with patch.object(runner.extractor._learner.task, "calibration", Calibration(threshold=0)):
                yield Trial(domain, name, labelled, watched.call_args.args[1], scored, runner.predict(scored))
        runner.forget_encodings()


def learn(trials: Sequence[Trial], habits: int = len(PRIOR)) -> Prior:
    """The logistic regression of the scored rows' candidates on each evidence times each of the first habits."""
    parts = []
    for trial in trials:
        cases, shown = cases_of(trial.scored, trial.found), habits_of(trial.labelled, list(trial.found[0]))[-1]
        weight = min(1, _VALUES_A_SHEET / sum(len(each.values) for each in trial.scored))
        products = shown[cases.fields, :habits, None] * cases.evidence[:, None]
        parts.append((products.flatten(1), cases.right, torch.full_like(cases.right, weight)))
    inputs, right, weights = map(torch.cat, zip(*parts, strict=True))

    def loss(numbers: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(inputs @ numbers, right, weights, reduction="sum")

    learned = most_probable(loss, inputs.shape[1], 500)[1].view(habits, -1)
    return functional.pad(learned, (0, 0, 0, len(PRIOR) - habits)).double().round(decimals=2).tolist()


def comparison(trials: Sequence[Trial]) -> str:
    """The interval resamples domains."""
    scores = {"no prior": [own.f1([UNCHANGED, *[[0.0] * len(UNCHANGED)] * (len(PRIOR) - 1)]) for own in trials]}
    corpora = {own.corpus for own in trials}
    for name, habits in {"one prior for all sheets": 1, "written by the habits": len(PRIOR)}.items():
        priors = {corpus: learn([own for own in trials if own.corpus != corpus], habits) for corpus in corpora}
        scores[name] = [own.f1(priors[own.corpus]) for own in trials]
    domains, kinds = sorted({own.domain for own in trials}), list(dict.fromkeys(own.kind for own in trials))
    lines = [[f"{len(trials)} sheets", *kinds, "all", "over no prior (95%)"]]
    for name, f1 in scores.items():
        means = [fmean(each for each, own in zip(f1, trials, strict=True) if own.kind == kind) for kind in kinds]
        gains = [ours - theirs for ours, theirs in zip(f1, scores["no prior"], strict=True)]
        lead = gain_text(*mean_with_interval(gains, [domains.index(own.domain) for own in trials]))
        lines.append([name, *(f"{each:.1f}" for each in (*means, fmean(f1))), lead * (name != "no prior")])
    return table(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, default=Path("datasets/fields"))
    options = parser.parse_args()
    tune_process_memory()
    domains = tuning_domains(options.data_dir, far=False) | tuning_domains(options.data_dir, far=True)
    trials = list(trials_of(Runner(), domains))
    print(comparison(trials), f"PRIOR = {tuple(map(tuple, learn(trials)))}", sep="\n\n")


if __name__ == "__main__":
    main()
