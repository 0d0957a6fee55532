"""Fitting the few numbers that calibrate a head, from few examples."""

from collections.abc import Callable

import torch
from torch import Tensor


@torch.enable_grad()
def most_probable(loss: Callable[[Tensor], Tensor], size: int, steps: int) -> tuple[float, Tensor]:
    """Minimise a loss of `size` numbers, each with a standard normal prior. Gives the least loss, and them."""
    numbers = torch.zeros(size, requires_grad=True)
    optimizer = torch.optim.LBFGS([numbers], max_iter=steps, tolerance_change=1e-3, line_search_fn="strong_wolfe")
    seen = []

    def closure() -> Tensor:
        optimizer.zero_grad()
        (total := loss(numbers) + numbers.square().sum() / 2).backward()
        seen.append(total.item())
        return total

    optimizer.step(closure)
    return min(seen), numbers.detach()
