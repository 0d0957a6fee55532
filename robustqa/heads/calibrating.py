"""Fitting the few numbers that calibrate a head, from few examples."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor


@torch.enable_grad()
def most_probable(loss: Callable[[Tensor], Tensor | Iterable[Tensor]], size: int, steps: int) -> tuple[float, Tensor]:
    """Minimise a loss of `size` numbers, each with a standard normal prior. Gives the least loss, and them.

    A loss may yield the terms of a sum, so that only one term's graph is in memory.
    """
    numbers = torch.zeros(size, requires_grad=True)
    optimizer = torch.optim.LBFGS([numbers], max_iter=steps, tolerance_change=1e-3, line_search_fn="strong_wolfe")
    seen = []

    def closure() -> Tensor:
        optimizer.zero_grad()
        (total := numbers.square().sum() / 2).backward()
        for term in [terms] if isinstance(terms := loss(numbers), Tensor) else terms:
            term.backward()
            total = total.detach() + term.detach()
        seen.append(total.item())
        return total

    optimizer.step(closure)
    return min(seen), numbers.detach()
