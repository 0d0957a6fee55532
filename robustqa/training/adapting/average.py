"""The mean of the weights that several fits from one start end with (Wortsman et al. 2022, "Model soups")."""

import torch
from torch import Tensor

from robustqa.training.trainer import Trainer


class Average:
    """One copy of the trained weights, however many fits it has taken in."""

    def __init__(self) -> None:
        self.fits = 0
        self._mean: list[Tensor] = []

    @torch.no_grad()
    def add(self, trainer: Trainer) -> None:
        """Leaves the trainer with its whole change. A generated head or low-rank factors are a fit's own: skipped."""
        if not trainer.mixes or trainer.recipe.mode != "baseline" or trainer.recipe.rank:
            return
        trainer.keep(1)
        self.fits += 1
        self._mean = self._mean or [torch.zeros_like(weight) for weight in trainer.trained_weights()]
        for mean, weight in zip(self._mean, trainer.trained_weights(), strict=True):
            mean.lerp_(weight, 1 / self.fits)

    @torch.no_grad()
    def join(self, trainer: Trainer) -> None:
        """Give the trainer its recipe's share of the mean change of these fits and its own."""
        if not self.fits:
            return
        trainer.keep(1)
        for mean, weight in zip(self._mean, trainer.trained_weights(), strict=True):
            weight.lerp_(mean, self.fits / (self.fits + 1))
        trainer.keep(trainer.recipe.mix)
