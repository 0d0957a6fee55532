"""Two priors for the ridge head of fields: their names, and what LEOPARD's generator writes."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, cast
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.nn import functional

from robustqa.heads.forms import Rows
from robustqa.heads.head import NAMES, Support
from robustqa.heads.layers import HIDDEN_WIDTH, Mlp
from robustqa.heads.ridge import RidgeHead
from robustqa.heads.settings import HEADS, HeadSettings
from robustqa.meta.learner import Learner
from robustqa.runtime.fields.tags import OUTSIDE, ROLES
from robustqa.tasks.fields.examples import FieldExample
from robustqa.tasks.fields.task import FieldsTask


def names_support(learner: Learner, domain: str = "") -> Support:
    """Each field's mean word vector [fields, width], as the name of its tags. Gradients flow back to the encoder."""
    task = cast(FieldsTask, learner.task)
    names = task.fields_of(domain)
    rows = task.rows_of([FieldExample(name, name.replace("_", " "), (), domain=domain) for name in names])
    words = task.pooling.split_logits(learner._vectors(rows), rows)
    tags = NAMES * torch.eye(len(names), task.output_count() // ROLES).repeat_interleave(ROLES, 1)
    vectors = torch.stack([own.mean(0) for own in words])
    return Support(vectors, functional.pad(tags, (1, 0)).to(vectors))


def names_as_prior(learner: Learner) -> AbstractContextManager[Any]:
    """While it lasts, the learner's ridge head gets the names beside each support set, as the classifier's does."""
    alternatives = RidgeHead.alternatives
    return patch.object(
        RidgeHead, "alternatives", lambda head, support: alternatives(head, [*support, names_support(learner)])
    )


def only_names(names: Support, places: Sequence[int]) -> Support:
    return Support(names.vectors[places], names.targets[places])


class GeneratedPrior(RidgeHead):
    """A tag's prior is the mean of g over its words. g starts at zero, where this is the plain ridge head."""

    def __init__(self, linear: nn.Linear | None, width: int, form: Rows, settings: HeadSettings) -> None:
        super().__init__(linear, width, form, settings)
        self.generator = Mlp(width, width, 2, "default")
        first, last = self.generator.layers.children()
        nn.init.normal_(first.get_parameter("weight"))  # the vectors have unit length
        for weights in last.parameters():
            nn.init.zeros_(weights)

    def prior(self, vectors: Tensor, targets: Tensor, spread: Tensor) -> Tensor:
        values = targets[:, OUTSIDE] < 0
        members = self.form.classes(targets[values]).to(vectors)
        # Scaled down, so that the rate of the penalty and the temperature suits g too.
        generated = self.generator((vectors[values] - vectors.mean(0)) / spread.T) / HIDDEN_WIDTH
        rows = members / members.sum(1, keepdim=True).clamp(min=1) @ generated
        return rows.T @ self.form.ridge_targets(torch.eye(len(rows)).to(vectors))[0]


def generated_prior() -> AbstractContextManager[Any]:
    """While it lasts, a ridge head that is made or loaded has g."""
    return patch.dict(HEADS, ridge=f"{__name__}:{GeneratedPrior.__name__}")
