"""Train a round's variants, and screen them by a quick stand-in for `benchmarks.fields --tune` and `--far`.

The stand-in has more draws of rows, and takes the best of some penalties and biases for each domain, where a real fit
leaves rows out. So it only ranks variants. `--export` writes some as models, for the real score.
"""

import argparse
import json
import shutil
import time
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.data import DataLoader

from benchmarks.fields.sweep.batches import CUTS, Batch, Episodes, placed, tuning_batches
from benchmarks.fields.sweep.network import Network, chances
from benchmarks.fields.sweep.settings import Round
from robustqa.data import read_json, write_json
from robustqa.encoder.hardware import Hardware
from robustqa.runtime.fields.words import TRAITS
from robustqa.tasks.fields.spec import SHIPPED_MODEL
from robustqa.training.checkpoint import OWN_WEIGHTS
from robustqa.training.optimizer import rate_factor

RESULTS = Path(__file__).parents[2] / "results" / "fields_sweep.jsonl"
_BIASES, _SHARPNESS, _LIKENED = (-1, 0, 1, 2, 3), 2, 256


def backward(network: Network, batch: Batch, attention_dropout: float) -> Tensor:
    """Add one episode's gradients, and return each variant's usual loss."""
    weights, cuts = network.weights(), batch["row_cuts"]
    share = 1 + network["share_noise"] * (2 * torch.rand((), device=network.device) - 1)
    vectors = network.vectors(batch, weights, share, attention_dropout)
    logits = network.logits(batch, weights, vectors, True)
    right = batch["tags"][:, None] == torch.arange(logits.shape[2], device=logits.device)
    likely, totals = chances(batch, raised := logits + network["margin"] * ~right)
    own = (raised.detach() * right).sum(2)
    known = own > -1e3  # a value may have lost all its words to another
    losses = own.new_zeros(len(own), len(cuts)).index_add(1, batch["word_rows"], (totals - own) * known)
    losses *= batch["row_scales"]
    usual = torch.arange(len(batch["support_sizes"]), device=logits.device) < CUTS
    counts = batch["support_rows"] ** network["size_power"][:, 0]
    counts *= torch.where(
        usual, (1 - network["varied"][:, 0]) / CUTS, network["varied"][:, 0] / max(len(usual) - CUTS, 1)
    )
    rows = (counts / counts.sum(1, keepdim=True))[:, cuts] * batch["row_shares"] * batch["row_scales"]
    rows /= 1 + network["robustness"][:, 0] * losses.clamp(min=0)
    total = (logits * ((likely - right.float()) * (rows[:, batch["word_rows"]] * known)[..., None])).sum()
    if network.used & {"anchor", "likeness_anchor"}:
        total = total + _anchors(network, vectors, network.frozen_vectors(batch))
    total.backward()
    return (losses * batch["row_shares"] * usual[cuts]).sum(1) / CUTS


def _anchors(network: Network, *vectors: Tensor) -> Tensor:
    ours, theirs = (
        functional.normalize(own - own.mean(1, keepdim=True), dim=2)
        for own in (each[..., :-TRAITS] for each in vectors)
    )
    likenesses = [own @ own[:, -_LIKENED:].mT for own in (ours, theirs)]
    near = (ours - theirs).square().sum(2, keepdim=True).mean(1, keepdim=True)
    alike = 100 * (likenesses[0] - likenesses[1]).square().mean((1, 2), keepdim=True)
    return (network["anchor"] * near + network["likeness_anchor"] * alike).sum()


def train(network: Network, plan: Round, data_dir: Path, workers: int) -> Tensor:
    """By Adam, with each variant's gradient clipped. Returns the mean loss of the last tenth."""
    episodes = Episodes(data_dir, plan.seed, plan.steps * plan.episodes, plan.varied_cuts)
    batches = iter(DataLoader(episodes, None, num_workers=workers, pin_memory=network.device.type == "cuda"))
    flat, momentum, started = network.flat, network["momentum"][:, 0], time.monotonic()
    mean, square, losses = torch.zeros_like(flat), torch.zeros_like(flat), []
    torch.manual_seed(plan.seed)
    for step in range(plan.steps):
        flat.grad = None
        for batch in islice(batches, plan.episodes):
            losses.append(backward(network, placed(batch, network.device), plan.attention_dropout))
        with torch.no_grad():
            assert flat.grad is not None
            weight = network["dialogues"][:, 0] if batch["name"].startswith("dialogues") else 1
            gradient = flat.grad.nan_to_num_(0, 0, 0)
            gradient *= weight / gradient.norm(dim=1, keepdim=True).clamp(min=plan.episodes)
            mean.lerp_(gradient, 1 - momentum)
            square.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
            spread = (square / (1 - 0.999 ** (step + 1))).sqrt_().add_(1e-8).mul_(1 - momentum ** (step + 1))
            change = mean / spread
            if network.used & {"decay", "generator_decay"}:
                change.addcmul_(network.decays, flat - network.start)
            flat.addcmul_(change, network.rates, value=-rate_factor(step, plan.steps))
        if step in (9, 49, 199) or step % 1000 == 999:
            print(f"step {step + 1}: {time.monotonic() - started:.0f} s, loss {losses[-1][0]:.2f}", flush=True)
    return torch.stack(losses[len(losses) * 9 // 10 :]).mean(0)


@torch.no_grad()
def screened(network: Network, batches: Sequence[Batch], share: float) -> dict[str, Tensor]:
    """Each variant's mean F1, for each kind of domain and size."""
    weights, found = network.weights(), dict[str, list[Tensor]]()
    for batch in batches:
        vectors = network.vectors(batch, weights, share, None)
        scores = [_scores(batch, network.logits(batch, weights, vectors, False, factor)) for factor in (0.25, 1, 4)]
        found.setdefault(batch["name"], []).append(torch.cat(scores).amax(0))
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


def export(weights: dict[str, Tensor], model: str, output: Path) -> None:
    """As a run's checkpoint, for `benchmarks.shipping`. Only for variants whose network is the package's."""
    shutil.copytree(SHIPPED_MODEL, output, dirs_exist_ok=True)
    config, own = read_json(output / "config.json", dict), load_file(Path(SHIPPED_MODEL) / OWN_WEIGHTS)
    if config["robustqa"]["base"]["name"] != model:
        config["robustqa"]["base"] = {"name": model, "revision": None}
    write_json(output / "config.json", config)
    for name in (name for name in own if not name.startswith("step_sizes.")):
        new = weights[name.removeprefix("encoder.backbone.").removeprefix("head.")]
        own[name] = new.to(own[name]).reshape(own[name].shape).contiguous()
    save_file(own, output / OWN_WEIGHTS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("round", help="its name in rounds.json")
    parser.add_argument("--data-dir", type=Path, default=Path("datasets/fields"))
    parser.add_argument("--export", type=Path, help="a folder for the variants' checkpoints")
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--workers", type=int, default=6)
    options = parser.parse_args()
    plan = Round.model_validate(read_json(Path(__file__).with_name("rounds.json"), dict)[options.round])
    hardware = Hardware.choose()
    torch.set_float32_matmul_precision("high" if hardware.device.type == "cuda" else "highest")
    network = Network(plan.each(), hardware.device)
    with sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
        losses = train(network, plan, options.data_dir, options.workers)
        for at, name in enumerate(plan.variants if options.export else ()):
            if network.rank == 36 and len(network.variants[at].layers) == 2:
                weights = {key: own[at].detach() for key, own in network.weights().items()}
                export(weights, network.variants[at].model, options.export / options.round / name / "checkpoint")
        batches = [placed(own, hardware.device) for own in tuning_batches(options.data_dir)]
        scores = {share: screened(network, batches, share) for share in plan.shares}
    with options.results.open("a", encoding="utf-8") as file:
        for at, name in enumerate(plan.variants):
            own = {
                share: {kind: round(f1[at].item(), 2) for kind, f1 in each.items()} for share, each in scores.items()
            }
            line = {"round": options.round, "variant": name, "loss": round(losses[at].item(), 3), "F1": own}
            print(json.dumps(line | {"hardware": str(hardware)}), file=file)
            means = {share: sum(each.values()) / len(each) for share, each in own.items()}
            best = own[max(means, key=means.__getitem__)]
            print(f"{name:22} {losses[at]:.2f} |", *(f"{mean:.2f}" for mean in means.values()), "|", *best.values())


if __name__ == "__main__":
    main()
