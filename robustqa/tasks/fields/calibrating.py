"""The probability that a candidate is right: a logistic regression on its evidence, with weights for each field.

A few rows show well how a sheet is filled, such as whether a cell ever has two values, but too few mistakes to fit
the weights. So the sheet's habits write the weights, and the mistakes on rows that were left out move them a little.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from robustqa.heads.calibrating import most_probable
from robustqa.runtime.fields.decoding import Calibration, Candidates, Filled, decide, evidence
from robustqa.runtime.fields.words import value_key
from robustqa.tasks.fields.examples import FieldExample
from robustqa.tasks.fields.metrics import count, scores_of

# [habits, evidence], as `python -m benchmarks.fields.prior` learns it.
PRIOR = (
    (0.67, -0.89, -0.53, 0.31),
    (0.08, 1.04, -0.88, -0.86),
    (-0.08, 1.56, -0.21, -0.58),
    (-0.22, -0.13, 1.29, 0.86),
    (0.05, -0.62, -0.38, 0.63),
)
# The deviations of Gaussian priors on what the mistakes add, for all fields together and for each alone.
_SHARED, _OWN = (0.2, 0.3, 0.4, 0.1), (0.1, 0.3, 0.3, 0.0)
_LOWEST_THRESHOLD = 0.25


class Cases(NamedTuple):
    """Each candidate's evidence [cases, evidence], and its row, its field and whether it is right [cases]."""

    evidence: Tensor
    rows: Tensor
    fields: Tensor
    right: Tensor


def cases_of(examples: Sequence[FieldExample], candidates: Sequence[Candidates]) -> Cases:
    cases = []
    for row, (example, found) in enumerate(zip(examples, candidates, strict=True)):
        true, unknown, fields = example.values, example.unknown, list(found)
        cases += [
            (*own, row, fields.index(name), (name, value_key(span.text)) in true)
            for name, span, own in evidence(found)
            if name not in unknown
        ]
    table = torch.tensor(cases).reshape(-1, len(_SHARED) + 3)
    return Cases(table[:, :-3], table[:, -3].long(), table[:, -2].long(), table[:, -1])


def habits_of(examples: Sequence[FieldExample], fields: Sequence[str]) -> Tensor:
    """[rows + 1, fields, habits]: of the rows without each one in turn, and then of all.

    They are a constant; the shares of a field's cells that are filled, and of those that have one value; and the same
    two shares of whole rows.
    """
    names = [[name for name, _ in each.values] + list(each.unknown) for each in examples]
    values = torch.tensor([[own.count(name) for name in fields] for own in names])
    habits = [torch.ones(len(examples) + 1, len(fields))]
    for counts in (values, values.sum(1, keepdim=True).expand_as(values)):
        marks = functional.pad(torch.stack([counts >= 0, counts > 0, counts == 1]).float(), (0, 0, 0, 1))
        rows, filled, single = marks.sum(1, keepdim=True) - marks
        habits += [(filled + 0.5) / (rows + 1), (single + 0.75) / (filled + 1)]
    return torch.stack(habits, 2)


def calibrate(
    examples: Sequence[FieldExample], candidates: Sequence[Candidates], prior: Sequence[Sequence[float]] = PRIOR
) -> tuple[Calibration, list[Filled]]:
    """From each row's candidates by a head that had not seen it. Also gives what those rows are filled in with."""
    fields, cases = list(candidates[0]), cases_of(examples, candidates)
    written, size = habits_of(examples, fields) @ torch.tensor(prior), len(_SHARED)

    def weights(numbers: Tensor) -> Tensor:
        shared, own = numbers[:size], numbers[size:].view(-1, size)
        return written + shared * torch.tensor(_SHARED) + own * torch.tensor(_OWN)

    def loss(numbers: Tensor) -> Tensor:
        logits = (weights(numbers)[cases.rows, cases.fields] * cases.evidence).sum(1)
        return functional.binary_cross_entropy_with_logits(logits, cases.right, reduction="sum")

    best = weights(most_probable(loss, size * (1 + len(fields)), 40)[1]).tolist()
    *by_row, of_all = (Calibration(weights=dict(zip(fields, map(tuple, own), strict=True))) for own in best)
    counts = (count(each, own.values) for each, own in zip(examples, map(decide, candidates, by_row), strict=True))
    # With true probabilities, F1 is highest when every value with a chance over half that F1 is given.
    threshold = max(scores_of(counts)["F1"] / 200, _LOWEST_THRESHOLD)
    filled = [decide(found, replace(own, threshold=threshold)) for found, own in zip(candidates, by_row, strict=True)]
    return replace(of_all, threshold=threshold), filled
