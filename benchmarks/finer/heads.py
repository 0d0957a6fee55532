"""Ways to a task's head from its support set, each with the values that tuning chooses among."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from robustqa.heads.head import Output
from robustqa.heads.leopard import LeopardHead
from robustqa.meta.learner import Learner

STEPS, RATES, PENALTIES = 20, (0.001, 0.003, 0.01, 0.03), (0.3, 1, 3, 10, 30, 100)
Write = Callable[[Sequence[Any]], Tensor]


def stepped(learner: Learner, start: Tensor | None) -> dict[float, Write]:
    """By rate: Adam on the output layer alone, from `start` or else from the generated one."""

    def write(rate: float, support: Sequence[Any]) -> Tensor:
        weights = (learner.write(support) if start is None else start).clone().requires_grad_()
        (vectors, rows), optimizer = learner.encode(support), torch.optim.Adam([weights], rate)
        projected = learner.head(vectors, weights).projected
        assert projected is not None
        for _ in range(STEPS):
            optimizer.zero_grad()
            with torch.enable_grad():
                output = Output(learner.task.form.logits(projected, weights), projected)
                learner.task.losses(output, rows).mean().backward()
            optimizer.step()
        return weights.detach()

    return {rate: partial(write, rate) for rate in RATES}


def penalised(learner: Learner) -> dict[float, Write]:
    """By penalty, for a learner with a ridge head."""

    def write(penalty: float, support: Sequence[Any]) -> Tensor:
        learner.get_parameter("head.log_penalty").detach().fill_(math.log(penalty))
        return learner.write(support)

    return {penalty: partial(write, penalty) for penalty in PENALTIES}


@torch.no_grad()
def copy_projection_to_generator(head: LeopardHead) -> None:
    """The control trains h and never g. Class means under its own h are the generator that suits it."""
    for own, copy in zip(head.projection.parameters(), head.generator.parameters(), strict=True):
        copy.copy_(torch.cat([own] * (len(copy) // len(own))))
