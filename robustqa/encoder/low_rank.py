"""Training a linear layer through two thin factors (LoRA: Hu et al. 2021), so that its change is small to store."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from robustqa.encoder.pages import prepare_to_write

FACTORS = (".down", ".up")


def train_factors(layers: Iterable[nn.Module], rank: int) -> None:
    """Freeze each linear layer's weight, and add `up @ down` to it, which starts at zero."""
    for linear in (part for layer in layers for part in layer.modules() if isinstance(part, nn.Linear)):
        linear.weight.requires_grad_(False)
        down = torch.randn(rank, linear.in_features) / linear.in_features**0.5
        linear.down = nn.Parameter(down.to(linear.weight))
        linear.up = nn.Parameter(linear.weight.new_zeros(linear.out_features, rank))
        linear.register_forward_hook(_add_change)


def _add_change(linear: Any, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    return output + functional.linear(functional.linear(inputs[0], linear.down), linear.up)


def folded(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Plain weights, with any factors multiplied out."""
    plain = {name: weight for name, weight in weights.items() if not name.endswith(FACTORS)}
    for layer in (name.removesuffix(".up") for name in weights if name.endswith(".up")):
        weight = plain[f"{layer}.weight"]
        plain[f"{layer}.weight"] = weight.addmm(weights[f"{layer}.up"].to(weight), weights[f"{layer}.down"].to(weight))
    return plain


@torch.no_grad()
def fold_factors(model: nn.Module) -> None:
    """Make the model plain again, with what the factors have learned."""
    linears: list[Any] = [part for part in model.modules() if isinstance(getattr(part, "up", None), nn.Parameter)]
    prepare_to_write(linear.weight for linear in linears)
    for linear in linears:
        linear.weight.addmm_(linear.up, linear.down)
        del linear.up, linear.down
        linear._forward_hooks.clear()
