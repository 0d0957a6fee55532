"""Average shipped models that began at one encoder (Wortsman et al. 2022), and keep the mean change at their rank."""

import argparse
import shutil
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from robustqa.encoder.low_rank import FACTORS
from robustqa.training.checkpoint import OWN_WEIGHTS


def average(models: Sequence[Path], output: Path) -> None:
    """Generators can be averaged only if they had the same first weights, and so the same seed."""
    weights = [load_file(model / OWN_WEIGHTS) for model in models]
    plain = (name for name in weights[0] if not name.endswith(FACTORS))
    mean = {name: torch.stack([own[name] for own in weights]).mean(0) for name in plain}
    for up in (name for name in weights[0] if name.endswith(".up")):
        down = up.removesuffix(".up") + ".down"
        mean[up], mean[down] = _mean_change([own[up] for own in weights], [own[down] for own in weights])
    shutil.copytree(models[0], output, dirs_exist_ok=True)
    save_file(mean, output / OWN_WEIGHTS)


def _mean_change(ups: list[Tensor], downs: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The factors [outputs, rank] and [rank, inputs] whose product is nearest to the mean of theirs."""
    basis, rest = torch.linalg.qr(torch.cat(ups, 1).float())
    left, sizes, right = torch.linalg.svd(rest @ torch.cat(downs).float() / len(ups), full_matrices=False)
    roots = sizes[: (rank := len(downs[0]))].sqrt()
    return (basis @ left[:, :rank] * roots).to(ups[0]), (roots[:, None] * right[:rank]).to(downs[0]).contiguous()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="as benchmarks.shipping writes them")
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    average(options.models, options.output)


if __name__ == "__main__":
    main()
