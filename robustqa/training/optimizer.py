"""The outer optimiser and its schedule."""

from collections.abc import Iterable

import torch
from torch import Tensor

from robustqa.heads.head import HEAD_GROUP
from robustqa.meta.learner import Learner
from robustqa.training.settings import Recipe

WARM_UP_SHARE = 0.1


def rate_factor(step: int, total_steps: int) -> float:
    """Linear warm-up, then linear decay. No step, counted from 0, has rate zero."""
    warm_up = max(1, round(WARM_UP_SHARE * total_steps))
    return min((step + 1) / warm_up, (total_steps - step) / (total_steps - warm_up + 1))


def build_optimizer(learner: Learner, written: Iterable[Tensor], recipe: Recipe) -> torch.optim.Optimizer:
    """Each parameter group keeps its peak rate under `peak_lr`, and under `clip` whether its gradient is clipped."""
    if recipe.by_sgd:
        members: dict[str, list[Tensor]] = {HEAD_GROUP: list(written)}
        for name, group in learner.adaptable(recipe.adapt_layers).items():
            members.setdefault(group, []).append(learner.get_parameter(name))
        return torch.optim.SGD(
            {"params": weights, "peak_lr": learner.step_sizes(group).item(), "clip": True}
            for group, weights in members.items()
        )
    pretrained, new, step_sizes = [], list(written), []
    for name, parameter in learner.named_parameters():
        if name.startswith("step_sizes."):
            step_sizes.append(parameter)
        elif name.startswith("head.") and not name.startswith("head.linear."):
            new.append(parameter)
        elif parameter.requires_grad:
            pretrained.append(parameter)
    groups = [
        {"params": pretrained, "peak_lr": recipe.lr, "clip": True},
        {"params": new, "peak_lr": recipe.head_lr, "clip": True},
        {"params": step_sizes, "peak_lr": recipe.step_size_lr, "clip": False},
    ]
    # No weight decay, as in the course starter.
    return torch.optim.AdamW([group for group in groups if group["params"]], weight_decay=0.0, fused=True)
