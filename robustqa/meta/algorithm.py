"""LEOPARD (Bansal, Jha and McCallum 2020), from the outer update down to one inner step.

Only the inner gradients are detached. With S the sum of the clipped gradients, the adapted weights are
`start - step_size * S`. So the inner loop runs on detached copies and keeps only S, in constant memory.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from robustqa.encoder.batching import Row
from robustqa.encoder.kernels import clear_gradients
from robustqa.heads.head import HEAD_GROUP
from robustqa.meta.episodes import Episode, seed_dropout
from robustqa.meta.features import Tasks
from robustqa.meta.learner import WRITTEN, Learner
from robustqa.meta.settings import EpisodeSettings

MAX_GRADIENT_NORM = 1.0
Weights = dict[str, Tensor]


def outer_step(learner: Learner, optimizer: torch.optim.Optimizer, backward: Callable[[], float]) -> float:
    """One update of the encoder, the head and the step sizes. `backward` is `backward_episodes`, or a plain batch's."""
    team, groups = learner.encoder.hardware.team, optimizer.param_groups
    trained = [weight for group in groups for weight in group["params"]]
    learner.train()
    clear_gradients(trained)
    loss = team.total(backward())
    team.add_up(weight.grad for weight in trained)
    clipped = [weight for group in groups if group["clip"] for weight in group["params"]]
    if not math.isfinite(loss + float(torch.nn.utils.clip_grad_norm_(clipped, MAX_GRADIENT_NORM))):
        raise FloatingPointError("the loss or its gradient is not finite")
    optimizer.step()
    learner.step_sizes.keep_in_range()
    return loss


def backward_episodes(
    learner: Learner, tasks: Tasks, settings: EpisodeSettings, batch_size: int, seed: tuple[int, ...]
) -> float:
    """Accumulate this process's share of the mean meta-gradient of some tasks, and return its share of their loss."""
    rng, total = np.random.default_rng(seed), 0.0
    episodes = [
        learner.task.episode(task, batch_size, settings.inner_steps, rng)
        for task in learner.task.draw_tasks(tasks, settings.tasks_per_update, rng)
    ]
    for number in learner.encoder.hardware.team.share(range(len(episodes))):
        seed_dropout(*seed, 1 + number)
        own = episodes[number]
        total += backward_episode(learner, own, settings.adapt_layers, 1 / len(episodes), settings.support_weight)
    return total / len(episodes)


def backward_episode(
    learner: Learner, episode: Episode, top_layers: int | None, weight: float = 1.0, support_weight: float = 0.0
) -> float:
    """Add `weight` times one episode's meta-gradient to the learner's `.grad`s, and return its query loss."""
    if episode.cuts:
        mean = learner.loss_of_cuts([*episode.first, *episode.query], episode.cuts)
        (weight * mean).backward()
        return mean.item()
    start, step_size = starting_point(learner, learner.write(episode.first), top_layers)
    share = weight * support_weight / max(len(episode.steps), 1)
    fast, gradient_sum, taught = inner_loop(learner, start, step_size, episode.steps, share)
    total, query_gradient = 0.0, clear_gradients(fast.values())
    for loss in learner.loss_shares(episode.query, fast):
        (weight * loss / len(episode.query)).backward()  # to the fast weights, and to all that is not adapted
        total += loss.item() / len(episode.query)
    # The chain rule through `start - step_size * S`, without building that expression for every weight.
    pairs = zip(query_gradient, gradient_sum.values(), strict=True)
    step_size_gradient = [-torch.dot(gradient.flatten(), summed.flatten()) for gradient, summed in pairs]
    for gradient, more in zip(query_gradient, taught, strict=False):
        gradient.add_(more)
    torch.autograd.backward([*start.values(), *step_size.values()], [*query_gradient, *step_size_gradient])
    return total


def starting_point(learner: Learner, written: Tensor, top_layers: int | None) -> tuple[Weights, Weights]:
    """The weights that adapt, with those just written among them, and the step size of each."""
    groups = learner.adaptable(top_layers)
    start: Weights = {name: learner.get_parameter(name) for name in groups} | {WRITTEN: written}
    return start, {name: learner.step_sizes(groups.get(name, HEAD_GROUP)) for name in start}


def inner_loop(
    learner: Learner, start: Weights, step_size: Weights, batches: Sequence[Sequence[Row]], share: float = 0.0
) -> tuple[Weights, Weights, list[Tensor]]:
    """One clipped SGD step on each support batch. Returns the fast weights, and S.

    With a `share`, that much of each batch's loss teaches too: what is not adapted gets its gradient here, and the
    fast weights' is returned.
    """
    fast = {name: weight.detach().clone().requires_grad_() for name, weight in start.items()}
    gradient_sum = {name: torch.zeros_like(weight) for name, weight in fast.items()}
    taught, scale = [torch.zeros_like(weight) for weight in fast.values() if share], share or 1.0
    for batch in batches:
        gradients = clear_gradients(fast.values())
        for loss in learner.loss_shares(batch, fast):
            (scale * loss / len(batch)).backward(inputs=None if share else list(fast.values()))
        clip = MAX_GRADIENT_NORM / max(float(torch.nn.utils.get_total_norm(gradients)), scale * MAX_GRADIENT_NORM)
        with torch.no_grad():
            for total, gradient in zip(taught, gradients, strict=False):
                total.add_(gradient)
            for name, gradient in zip(fast, gradients, strict=True):
                gradient_sum[name].add_(gradient, alpha=clip)
                fast[name].addcmul_(gradient, step_size[name], value=-clip)
    return fast, gradient_sum, taught
