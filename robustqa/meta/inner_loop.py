"""LEOPARD's inner loop and its first-order meta-gradient.

Only the inner gradients are detached. With S the sum of the clipped gradients, the adapted weights are
`start - step_size * S`. So the loop runs on detached copies and keeps only S, in constant memory.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.func import functional_call

from robustqa.encoder.batching import Row
from robustqa.encoder.gradients import clear_gradients
from robustqa.meta.episodes import Episode
from robustqa.meta.learner import HEAD_GROUP, Learner

MAX_GRADIENT_NORM = 1.0
_HEAD = "generated head"


class FastWeights:
    """One task's detached copy of the adapted weights, the generated head among them."""

    def __init__(self, learner: Learner, head: Tensor, top_layers: int | None) -> None:
        self._learner = learner
        groups = learner.adaptable(top_layers)
        self._start = {name: learner.get_parameter(name) for name in groups} | {_HEAD: head}
        self._groups = groups | {_HEAD: HEAD_GROUP}
        self._fast = {name: weight.detach().clone().requires_grad_() for name, weight in self._start.items()}
        self._gradient_sums = {name: torch.zeros_like(weight) for name, weight in self._fast.items()}

    def step(self, rows: Sequence[Row]) -> None:
        """One clipped SGD step on a support batch."""
        gradients = self._cleared_gradients()
        for loss in self._loss_shares(rows):
            loss.backward(inputs=list(self._fast.values()))
        norm = float(torch.nn.utils.get_total_norm(gradients.values()))
        clip = MAX_GRADIENT_NORM / max(norm, MAX_GRADIENT_NORM)
        with torch.no_grad():
            for name, gradient in gradients.items():
                self._gradient_sums[name].add_(gradient, alpha=clip)
                self._fast[name].addcmul_(gradient, self._step_size(name), value=-clip)

    @torch.no_grad()
    def loss(self, rows: Sequence[Row]) -> float:
        return sum(float(share) for share in self._loss_shares(rows))

    def backward(self, query: Sequence[Row], weight: float) -> float:
        """Add `weight` times the query loss's meta-gradient to the learner's `.grad`s, and return that loss."""
        total, query_gradients = 0.0, self._cleared_gradients()
        for loss in self._loss_shares(query):
            (weight * loss).backward()  # reaches the fast weights, and directly whatever is not adapted
            total += loss.item()
        # The chain rule through `start - step_size * S`, without building that expression for every weight.
        tensors, gradients = [], []
        for name, gradient in query_gradients.items():
            tensors += [self._start[name], self._step_size(name)]
            gradients += [gradient, -torch.dot(gradient.flatten(), self._gradient_sums[name].flatten())]
        torch.autograd.backward(tensors, gradients)
        return total

    def _step_size(self, name: str) -> Tensor:
        return self._learner.meta.step_sizes(self._groups[name])

    def _loss_shares(self, batch: Sequence[Row]) -> Iterator[Tensor]:
        """Each micro-batch's share of the batch's mean loss."""
        weights = {name: weight for name, weight in self._fast.items() if name != _HEAD}
        learner, head = self._learner, self._fast[_HEAD]
        for share in learner.loss_shares(batch, lambda rows: functional_call(learner, weights, (rows, head))):
            yield share / len(batch)

    def _cleared_gradients(self) -> dict[str, Tensor]:
        """The buffers that the next backward passes add into."""
        clear_gradients(self._fast.values())
        return {name: weight.grad for name, weight in self._fast.items() if weight.grad is not None}


def backward_episode(learner: Learner, episode: Episode, top_layers: int | None, weight: float = 1.0) -> float:
    """Accumulate one episode's meta-gradient, and return its query loss."""
    fast = FastWeights(learner, learner.generate_head(episode.first), top_layers)
    for rows in episode.steps:
        fast.step(rows)
    return fast.backward(episode.query, weight)


def query_loss_before_and_after(learner: Learner, episode: Episode, top_layers: int | None) -> tuple[float, float]:
    """With dropout off. If the two are equal, the inner loop is idle."""
    learner.eval()
    with torch.no_grad():
        head = learner.generate_head(episode.first)
    fast = FastWeights(learner, head, top_layers)
    before = fast.loss(episode.query)
    for rows in episode.steps:
        fast.step(rows)
    return before, fast.loss(episode.query)
