"""The inner loop's learned step sizes."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

SMALLEST, INITIAL, LARGEST = 1e-8, 0.02, 1.0


class StepSizes(nn.Module):
    """One step size for each group of parameters, learned on a log scale."""

    def __init__(self, groups: Iterable[str]) -> None:
        super().__init__()
        self.logs = nn.ParameterDict({group: nn.Parameter(torch.tensor(math.log(INITIAL))) for group in groups})

    def forward(self, group: str) -> Tensor:
        return self.logs[group].exp()

    @torch.no_grad()
    def reset(self, value: float) -> None:
        for parameter in self.parameters():
            parameter.fill_(math.log(value))

    @torch.no_grad()
    def keep_in_range(self) -> None:
        """Clamping the stored value, and not the one used, leaves a step size at its bound free to come back."""
        for parameter in self.parameters():
            parameter.clamp_(math.log(SMALLEST), math.log(LARGEST))
