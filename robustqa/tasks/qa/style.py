"""A domain's answer style: one weight for each trait, written from a few examples, that re-ranks the best spans.

A span's value is its log probability plus its weighted traits, so weights of zero change nothing.
"""

from collections.abc import Sequence
from importlib.resources import files
from typing import NamedTuple, Self

import torch
from pydantic import FiniteFloat
from safetensors.torch import load
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from robustqa.data import validated
from robustqa.errors import InputError
from robustqa.runtime.qa.answering import Style
from robustqa.runtime.qa.traits import TRAITS, margins, traits
from robustqa.runtime.spans import Span
from robustqa.tasks.qa.examples import QAExample
from robustqa.tasks.qa.metrics import f1

PRIOR_FILE = "style_prior.safetensors"
# Fine-tuning on the same examples learns part of the same style, which would then count twice.
SHARE_AFTER_TRAINING = 0.5
_NEWTON_STEPS = 2
_ABSENT = -1e4


def checked_style(saved: object) -> Style | None:
    if saved is None:
        return None
    style = validated(saved, dict[str, FiniteFloat], "style_weights")
    if odd := style.keys() ^ set(TRAITS):
        raise InputError(f"style_weights: the traits are not this version's, at {min(odd)}")
    return style


class Candidates(NamedTuple):
    """`traits` is [questions, spans, traits], and the others are [questions, spans]."""

    traits: Tensor
    margins: Tensor
    f1: Tensor

    @classmethod
    def of(cls, examples: Sequence[QAExample], spans: Sequence[Sequence[Span]]) -> Self:
        """Each example needs an answer, and one span or more."""
        described, behind, credits = [], [], []
        for example, own in zip(examples, spans, strict=True):
            described.append(torch.from_numpy(traits(example.question, example.context, own)))
            behind.append(torch.from_numpy(margins(own)))
            credits.append(torch.tensor([f1(span.text, example.golds) for span in own], dtype=torch.float64))
        return cls(pad_sequence(described, True), pad_sequence(behind, True, _ABSENT), pad_sequence(credits, True))

    def select(self, questions: Sequence[int]) -> "Candidates":
        return Candidates(*(tensor[list(questions)] for tensor in self))

    def values(self, weights: Tensor) -> Tensor:
        return self.margins + self.traits @ weights


class StylePrior(nn.Module):
    """What is meta-learned: how far each trait's weight varies between domains, and how much a span's F1 counts."""

    def __init__(self) -> None:
        super().__init__()
        self.log_variances = nn.Parameter(torch.full((len(TRAITS),), -1.0, dtype=torch.float64))
        self.log_sharpness = nn.Parameter(torch.tensor(4.0, dtype=torch.float64).log())

    @classmethod
    def shipped(cls) -> Self:
        prior = cls()
        prior.load_state_dict(load((files("robustqa.tasks.qa") / PRIOR_FILE).read_bytes()))
        return prior

    def forward(self, support: Candidates) -> Tensor:
        """[traits]: Newton steps from zero on the sum of `log E[exp(sharpness * F1)]`, under a Gaussian prior."""
        precision = torch.diag((-self.log_variances).exp())
        weights = torch.zeros_like(self.log_variances)
        for _ in range(_NEWTON_STEPS):
            values = support.values(weights)
            believed, wanted = values.softmax(1), (values + self.log_sharpness.exp() * support.f1).softmax(1)
            centred = support.traits - torch.einsum("qs,qst->qt", believed, support.traits)[:, None]
            gradient = torch.einsum("qs,qst->t", wanted, centred) - precision @ weights
            # The true Hessian need not be definite. This stand-in always is.
            curvature = torch.einsum("qst,qsu->tu", centred * (believed + wanted)[..., None] / 2, centred)
            weights = weights + torch.linalg.solve(curvature + precision, gradient)
        return weights

    @torch.no_grad()
    def write(self, support: Candidates, trains_after: bool) -> Style:
        share = SHARE_AFTER_TRAINING if trains_after else 1
        return dict(zip(TRAITS, (share * self(support)).tolist(), strict=True))
