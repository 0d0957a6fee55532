"""The names of a sheet's fields as the prior of its ridge head."""

from contextlib import AbstractContextManager
from typing import Any, cast
from unittest.mock import patch

import torch
from torch.nn import functional

from robustqa.heads.head import NAMES, Support
from robustqa.heads.ridge import RidgeHead
from robustqa.meta.learner import Learner
from robustqa.runtime.fields.tags import ROLES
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
