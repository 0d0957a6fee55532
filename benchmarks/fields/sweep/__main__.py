"""Train a round's variants, and screen them by a quick stand-in for `benchmarks.fields --tune` and `--far`.

The stand-in has more draws of rows and no calibration, and takes the best of some biases for each domain. So it only
ranks variants. Those that are not given are drawn by what the earlier rounds found.
"""

import argparse
import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.data import DataLoader

from benchmarks.fields.sweep.batches import CUTS, Batch, Episodes, flattened, placed, tuning_arrays
from benchmarks.fields.sweep.network import Network, chances
from benchmarks.fields.sweep.search import best_changes, drawn, effects, effects_text, score
from benchmarks.fields.sweep.settings import Variant
from benchmarks.harness import fresh_process
from robustqa.data import ResultFile
from robustqa.encoder.hardware import Hardware
from robustqa.training.optimizer import rate_factor

_ATTENTION = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
RESULTS = Path(__file__).parents[2] / "results" / "fields_sweep.jsonl"
_BIASES, _SHARPNESS, _SHARES, _ATTENTION_DROPOUT = (-1, 0, 1, 2, 3), 2, (1, 0.8, 0.6), 0.25


def backward(network: Network, batch: Batch) -> Tensor:
    """Add one episode's gradients, and return each variant's loss."""
    weights, cuts = network.weights(), batch["row_cuts"]
    share = 1 + network["share_noise"] * (2 * torch.rand((), device=network.device) - 1)
    logits = network.logits(batch, weights, network.vectors(batch, weights, share, _ATTENTION_DROPOUT), True)
    right = batch["tags"][:, None] == torch.arange(logits.shape[2], device=logits.device)
    likely, totals = chances(batch, raised := logits.detach() + network["margin"] * ~right)
    own = (raised * right).sum(2)
    known = own > -1e3  # a value may have lost all its words to another
    losses = own.new_zeros(len(own), len(cuts)).index_add(1, batch["word_rows"], (totals - own) * known)
    losses *= batch["row_scales"]
    counts = batch["support_rows"] ** network["size_power"][:, 0]
    rows = (counts / counts.sum(1, keepdim=True))[:, cuts] * batch["row_shares"] * batch["row_scales"]
    rows /= 1 + network["robustness"][:, 0] * losses.clamp(min=0)
    logits.backward((likely - right.float()) * (rows[:, batch["word_rows"]] * known)[..., None])
    return (losses * batch["row_shares"]).sum(1) / CUTS


def train(network: Network, steps: int, seed: int, data_dir: Path, workers: int) -> Tensor:
    """By Adam, with each variant's gradient clipped. Returns the mean loss of the last tenth."""
    episodes = Episodes(data_dir, seed, steps)
    batches = DataLoader(episodes, None, num_workers=workers, pin_memory=network.device.type == "cuda")
    flat, momentum, started = network.flat, network["momentum"][:, 0], time.monotonic()
    mean, square, losses = torch.zeros_like(flat), torch.zeros_like(flat), []
    torch.manual_seed(seed)
    for step, batch in enumerate(batches):
        flat.grad = None
        losses.append(backward(network, placed(batch, network.device)))
        with torch.no_grad():
            assert flat.grad is not None
            weight = network["dialogues"][:, 0] if batch["name"].startswith("dialogues") else 1
            gradient = flat.grad.nan_to_num_(0, 0, 0)
            gradient *= weight / gradient.norm(dim=1, keepdim=True).clamp(min=1)
            mean.lerp_(gradient, 1 - momentum)
            square.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
            spread = (square / (1 - 0.999 ** (step + 1))).sqrt_().add_(1e-8).mul_(1 - momentum ** (step + 1))
            change = mean / spread
            if network.used & {"decay", "generator_decay"}:
                change.addcmul_(network.decays, flat - network.start)
            flat.addcmul_(change, network.rates, value=-rate_factor(step, steps))
        if step in (9, 49, 199) or step % 1000 == 999:
            print(f"step {step + 1}: {time.monotonic() - started:.0f} s, loss {losses[-1][0]:.2f}", flush=True)
    return torch.stack(losses[len(losses) * 9 // 10 :]).mean(0)


@torch.no_grad()
def screened(network: Network, batches: Sequence[Batch], share: float) -> dict[str, Tensor]:
    """Each variant's mean F1, for each kind of domain and size."""
    weights, found = network.weights(), dict[str, list[Tensor]]()
    for batch in batches:
        vectors = network.vectors(batch, weights, share, None)
        scores = _scores(batch, network.logits(batch, weights, vectors, False))
        found.setdefault(batch["name"], []).append(scores.amax(0))
    return {name: torch.stack(own).mean(0) for name, own in found.items()}


def _scores(batch: Batch, logits: Tensor) -> Tensor:
    """[biases, variants]: the mean over the cuts of exact-value F1, from each word's likeliest tag."""
    biased = logits.repeat(len(_BIASES), 1, 1, 1)
    biased[..., 0] += logits.new_tensor(_BIASES)[:, None, None]
    tags = chances(batch, _SHARPNESS * biased.flatten(0, 1))[0].argmax(2)
    values, cuts = batch["values"], functional.one_hot(batch["row_cuts"][batch["word_rows"]]).float()
    wrong = logits.new_zeros(len(tags), len(values)).index_add(1, values, (tags != batch["tags"]).float())
    true = batch["edges"][batch["tags"]]
    right = (wrong[:, values] == 0) * true @ cuts
    return (200 * right / ((batch["edges"][tags] + true) @ cuts)).mean(1).view(len(_BIASES), -1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("round", type=int, help="the seed of its episodes")
    parser.add_argument("--given", type=json.loads, default=[], help='a list of changes; "best": G adds those over G')
    parser.add_argument("--drawn", type=int, default=24, help="how many more variants")
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--data-dir", type=Path, default=Path("datasets/fields"))
    parser.add_argument("--export", type=Path, help="a folder for the given variants' weights")
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--workers", type=int, default=6)
    options = parser.parse_args()
    results, hardware = ResultFile(options.results, dict[str, Any], "round"), Hardware.choose()
    gains = effects(results.entries)[0]
    changes = [best_changes(gains, own.pop("best", torch.inf)) | own for own in options.given]
    changes += drawn(results.entries, options.drawn, options.round)
    torch.set_float32_matmul_precision("high" if hardware.device.type == "cuda" else "highest")
    variants = [Variant.model_validate({"seed": 100 * options.round + at} | own) for at, own in enumerate(changes)]
    network = Network(variants, hardware.device)
    with fresh_process() as pool, sdpa_kernel(_ATTENTION):
        waiting = pool.submit(tuning_arrays, options.data_dir)
        losses = train(network, options.steps, options.round, options.data_dir, options.workers)
        for at in range(len(options.given) if options.export else 0):
            weights = {name: own[at].detach().half().contiguous() for name, own in network.weights().items()}
            save_file(weights, options.export / f"{options.round}-{at}.safetensors")
        batches = [placed(flattened(own), hardware.device) for own in waiting.result()]
        scores = {share: screened(network, batches, share) for share in _SHARES}
    for at, own in enumerate(changes):
        f1 = {
            str(share): {kind: round(f1[at].item(), 2) for kind, f1 in each.items()} for share, each in scores.items()
        }
        line = {"round": options.round, "steps": options.steps, "changes": own, "loss": round(losses[at].item(), 3)}
        results.add(line := line | {"F1": f1, "hardware": str(hardware)})
        print(f"{score(line):.2f}", *f1["0.8"].values(), own if at < len(options.given) else "")
    print(effects_text(results.entries))


if __name__ == "__main__":
    main()
