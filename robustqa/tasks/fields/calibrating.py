"""Making probabilities mean what they say, from rows that the head has not seen. A few rows move them only a little."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from robustqa.heads.calibrating import most_probable
from robustqa.heads.forms import ABSENT
from robustqa.runtime.fields.decoding import UNCHANGED, Calibration, Candidates, decide, evidence
from robustqa.runtime.fields.tags import ROLES
from robustqa.runtime.fields.words import value_key
from robustqa.tasks.fields.examples import FieldExample
from robustqa.tasks.fields.metrics import count, scores_of
from robustqa.tasks.fields.tags import chain_losses

# The deviations of Gaussian priors, for all fields together and for each alone.
_LOG_SCALE, _SHARED_BIAS, _OWN_BIAS = 0.5, 2.0, 0.5
_SHARED_WEIGHTS, _OWN_WEIGHTS = (0.3, 0.5, 0.5), (0.2, 0.5, 0.5)


def fit_logits(logits: Sequence[Tensor], tags: Sequence[Tensor]) -> tuple[float, Calibration]:
    """The scale and biases under which the rows' tags [words] are likeliest, with the loss that is left."""
    joined = torch.cat(list(logits))

    def adjustment(numbers: Tensor) -> tuple[Tensor, Tensor]:
        biases = (_SHARED_BIAS * numbers[1] + _OWN_BIAS * numbers[2:]).repeat_interleave(ROLES)
        return (_LOG_SCALE * numbers[0]).exp(), functional.pad(biases, (1, 0))

    def loss(numbers: Tensor) -> Tensor:
        scale, biases = adjustment(numbers)
        return chain_losses(torch.where(joined > ABSENT / 2, scale * joined + biases, ABSENT), tags).sum()

    left, best = most_probable(loss, 2 + joined.shape[1] // ROLES, 10)
    scale, biases = adjustment(best)
    return left, Calibration(scale=float(scale), biases=biases.tolist())


def fit_values(start: Calibration, examples: Sequence[FieldExample], candidates: Sequence[Candidates]) -> Calibration:
    """A logistic regression of whether a candidate is right. It learns, for one, that a field always has one value."""
    fields, cases = list(candidates[0]), []
    for example, found in zip(examples, candidates, strict=True):
        true, unknown = example.values, example.unknown
        for field, (name, spans) in enumerate(found.items()):
            right = [(name, value_key(span.text)) in true for span in spans]
            cases += [
                (*own, field, hit) for own, hit in zip(evidence(spans), right, strict=True) if name not in unknown
            ]
    table = torch.tensor(cases).reshape(-1, 5)

    def weights(numbers: Tensor) -> Tensor:
        shared, own = numbers[:3], numbers[3:].view(-1, 3)
        return torch.tensor(UNCHANGED) + shared * torch.tensor(_SHARED_WEIGHTS) + own * torch.tensor(_OWN_WEIGHTS)

    def loss(numbers: Tensor) -> Tensor:
        logits = (weights(numbers)[table[:, 3].long()] * table[:, :3]).sum(1)
        return functional.binary_cross_entropy_with_logits(logits, table[:, 4], reduction="sum")

    best = weights(most_probable(loss, 3 + 3 * len(fields), 40)[1]).tolist()
    fitted = replace(start, weights=dict(zip(fields, map(tuple, best), strict=True)))
    counts = (count(each, decide(own, fitted).values) for each, own in zip(examples, candidates, strict=True))
    # With true probabilities, F1 is highest when every value with a chance over half that F1 is given.
    return replace(fitted, threshold=max(scores_of(counts)["F1"] / 200, 0.25))
