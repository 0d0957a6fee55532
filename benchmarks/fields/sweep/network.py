"""DistilBERT and the leopard-ridge head, with a first dimension for the variants."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers import AutoModel

from benchmarks.fields.sweep.batches import Batch
from benchmarks.fields.sweep.settings import Variant
from robustqa.heads.layers import HIDDEN_WIDTH
from robustqa.runtime.fields.words import TRAITS
from robustqa.tasks.fields.spec import BASE_MODEL

Weights = Mapping[str, Tensor]
DEPTH, WIDTH, _HEADS, _MASK, _SPECIAL = 6, 768, 12, 103, 999
_LINEARS = ("attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin", "ffn.lin1", "ffn.lin2")


class Network:
    """`flat` [variants, weights] holds all that is trained."""

    def __init__(self, variants: Sequence[Variant], device: torch.device) -> None:
        self.variants, self.device = variants, device
        frozen = AutoModel.from_pretrained(BASE_MODEL, dtype=torch.float32).state_dict()
        self._frozen = {
            name: own.to(device, torch.bfloat16 if "lin" in name else own.dtype) for name, own in frozen.items()
        }
        self.rank = max(own.rank for own in variants)
        parts = [list(self._parts(own, frozen)) for own in variants]
        self._shapes = {name: start.shape for name, start, *_ in parts[0]}
        self._sizes = [shape.numel() for shape in self._shapes.values()]
        self.start = torch.stack([torch.cat([part[1].flatten() for part in own]) for own in parts]).to(device)
        self.flat = self.start.clone().requires_grad_()
        self.rates, self.decays = (
            torch.tensor([[part[at] for part in own] for own in parts], device=device).repeat_interleave(
                torch.tensor(self._sizes, device=device), 1
            )
            for at in (2, 3)
        )
        self._settings = {
            name: torch.tensor([float(getattr(own, name)) for own in variants], device=device)[:, None, None]
            for name, field in Variant.model_fields.items()
            if field.annotation is float
        }
        self.used = {name for name, own in self._settings.items() if own.any()}
        self._layers = torch.tensor([(own.middle_layer, own.last_layer) for own in variants], device=device)
        self._read = [sorted(set(own)) for own in self._layers.T.tolist()]
        emphases = torch.tensor([(own.middle_emphasis, 1.0) for own in variants]).repeat_interleave(WIDTH, 1)
        self._emphases = functional.pad(emphases, (0, TRAITS), value=3)[:, None].to(device)

    def __getitem__(self, setting: str) -> Tensor:
        """[variants, 1, 1]."""
        return self._settings[setting]

    def _parts(self, own: Variant, frozen: Weights) -> Iterator[tuple[str, Tensor, float, float]]:
        """Each weight's name, start, rate and decay."""
        torch.manual_seed(own.seed)
        for depth in range(DEPTH):
            layer, rate = f"transformer.layer.{depth}.", own.lr * own.depth_factor ** (1 - depth / (DEPTH - 1))
            for name in (layer + name for name in _LINEARS):
                outputs, inputs = frozen[f"{name}.weight"].shape
                down = torch.randn(self.rank, inputs) / inputs**0.5 * (torch.arange(self.rank) < own.rank)[:, None]
                factor = own.attention_factor if "attention" in name else own.feed_forward_factor
                yield f"{name}.down", down, rate * factor, own.decay
                yield f"{name}.up", torch.zeros(outputs, self.rank), rate * factor * own.up_factor, own.decay
            for name in (name for name in frozen if name.startswith(layer) and frozen[name].ndim == 1):
                yield name, frozen[name][None], rate * own.norms_factor, own.decay
        width, rate = 2 * WIDTH + TRAITS, own.head_lr * own.generator_factor
        yield "log_penalty", torch.full((1, 1), math.log(0.3)), own.head_lr, 0
        yield "log_scale", torch.full((1, 1), math.log(12)), own.head_lr, 0
        yield (
            "generator.layers.0.weight",
            own.generator_spread * torch.randn(HIDDEN_WIDTH, width),
            rate,
            own.generator_decay,
        )
        yield "generator.layers.0.bias", torch.zeros(1, HIDDEN_WIDTH), rate, own.generator_decay
        yield "generator.layers.1.weight", torch.zeros(width, HIDDEN_WIDTH), rate, own.generator_decay
        yield "generator.layers.1.bias", torch.zeros(1, width), rate, own.generator_decay
        yield "emphasis", torch.zeros(1, width), own.emphasis_lr, 0
        yield "prototype", torch.zeros(1, width), own.prototype_lr, 0
        yield "traits", torch.zeros(TRAITS, WIDTH), own.traits_lr, 0

    def weights(self) -> dict[str, Tensor]:
        parts = zip(self._shapes.items(), self.flat.split(self._sizes, 1), strict=True)
        return {name: own.unflatten(1, shape) for (name, shape), own in parts}

    def vectors(self, batch: Batch, weights: Weights, share: Tensor | float, dropout: float | None) -> Tensor:
        """[variants, words, width]. With a `dropout` of attention, as in training."""
        ids = batch["ids"].expand(len(self.variants), -1)
        if dropout is not None:
            chance = self["value_masking"][:, 0] * batch["valued"]
            ids = ids.masked_fill((torch.rand(ids.shape, device=self.device) < chance) & (ids >= _SPECIAL), _MASK)
        hidden = self._embedded(batch, ids)
        if "traits_lr" in self.used:
            traits = hidden.new_zeros(ids.shape[1], TRAITS)
            traits[batch["tokens"]] = batch["traits"][batch["token_words"]]
            hidden = hidden + traits @ weights["traits"]
        if dropout is not None and "noise" in self.used:
            hidden = hidden + self["noise"] * torch.randn_like(hidden)
        return self._words(batch, self._states(batch, hidden, weights, share, dropout))

    def _embedded(self, batch: Batch, ids: Tensor) -> Tensor:
        frozen = {name.removeprefix("embeddings."): own for name, own in self._frozen.items()}
        summed = frozen["word_embeddings.weight"][ids] + frozen["position_embeddings.weight"][batch["positions"]]
        return functional.layer_norm(summed, (WIDTH,), frozen["LayerNorm.weight"], frozen["LayerNorm.bias"], 1e-12)

    def _states(
        self, batch: Batch, hidden: Tensor, weights: Weights, share: Tensor | float, dropout: float | None
    ) -> list[Tensor]:
        owners, count = batch["owners"], len(hidden)
        together = (owners[:, None, :, None] == owners[:, None, None]).repeat(count, 1, 1, 1)
        mask = torch.where(together, 0, -torch.inf).bfloat16()
        ranks = self.kept("rank_dropout", (DEPTH * len(_LINEARS), self.rank))
        scales = iter((share * (torch.ones_like(ranks) if dropout is None else ranks)).bfloat16().split(1, 1))

        def linear(name: str, inputs: Tensor) -> Tensor:
            thin = inputs.bmm(weights[f"{name}.down"].bfloat16().mT) * next(scales)
            changed = weights[f"{name}.bias"].bfloat16().baddbmm(thin, weights[f"{name}.up"].bfloat16().mT)
            return changed + functional.linear(inputs, self._frozen[f"{name}.weight"])

        def normed(name: str, inputs: Tensor) -> Tensor:
            normal = functional.layer_norm(inputs, (WIDTH,), eps=1e-12)
            return weights[f"{name}.bias"].addcmul(normal, weights[f"{name}.weight"])

        def thinned(inputs: Tensor) -> Tensor:
            return inputs if dropout is None else inputs * self.kept("dropout", inputs.shape[1:])

        states = [thinned(hidden)]
        for layer in (f"transformer.layer.{depth}." for depth in range(DEPTH)):
            rounded = states[-1].bfloat16()
            query, key, value = (
                linear(layer + name, rounded).view(-1, owners.shape[1], _HEADS, WIDTH // _HEADS).transpose(1, 2)
                for name in _LINEARS[:3]
            )
            seen = functional.scaled_dot_product_attention(query, key, value, mask, dropout or 0)
            seen = linear(layer + _LINEARS[3], seen.transpose(1, 2).reshape(count, -1, WIDTH))
            hidden = normed(f"{layer}sa_layer_norm", seen + states[-1])
            added = linear(layer + _LINEARS[5], functional.gelu(linear(layer + _LINEARS[4], hidden.bfloat16())))
            states.append(normed(f"{layer}output_layer_norm", thinned(added) + hidden))
        return states

    def _words(self, batch: Batch, states: Sequence[Tensor]) -> Tensor:
        blocks = []
        for layers, (first, *others) in zip(self._layers.T, self._read, strict=True):
            blocks.append(states[first])
            for depth in others:
                blocks[-1] = torch.where((layers == depth)[:, None, None], states[depth], blocks[-1])
        hidden, traits = torch.cat(blocks, 2), batch["traits"]
        pooling = traits.new_zeros(len(traits), hidden.shape[1])
        pooling[batch["token_words"], batch["tokens"]] = batch["token_shares"]
        return torch.cat([pooling.expand(len(hidden), -1, -1).bmm(hidden), traits.expand(len(hidden), -1, -1)], 2)

    def kept(self, setting: str, shape: Sequence[int]) -> Tensor:
        """A dropout mask [variants, *shape]."""
        return (torch.rand(*shape, device=self.device) >= self[setting]) / (1 - self[setting])

    def logits(self, batch: Batch, weights: Weights, vectors: Tensor, training: bool) -> Tensor:
        """[variants, query words, tags]."""
        emphasis, heads, biases = self._emphases * weights["emphasis"].exp(), [], []
        if training and "feature_dropout" in self.used:
            emphasis = emphasis * self.kept("feature_dropout", emphasis.shape[1:])
        sides = [batch[name].split(batch["support_sizes"]) for name in ("wanted", "importance")]
        sides += [batch[name].split(batch["shown_sizes"]) for name in ("shown", "teaching")]
        taught = vectors.detach().lerp(vectors, self["support_gradient"])
        supports = taught.index_select(1, batch["support"]).split(batch["support_sizes"], 1)
        penalty, squares = weights["log_penalty"].exp(), emphasis.square().sum(2, keepdim=True)
        for support, wanted, importance, shown, teaching in zip(supports, *sides, strict=True):
            variances, middle = torch.var_mean(support, 1, correction=0, keepdim=True)
            floored = variances + 0.1 * variances.mean(2, keepdim=True)
            scale = emphasis * (squares * floored).rsqrt()
            examples = (support.index_select(1, shown) - middle) * scale
            prior = self._prior(weights, examples, teaching, training)
            shares, roots = importance / importance.sum(), importance.sqrt()[:, None]
            mean, usual = shares.expand(len(support), 1, -1).bmm(support), shares @ wanted
            centred = (support - mean) * roots * scale
            solved = _Ridge.apply(centred, (wanted - usual) * roots - centred @ prior, penalty)
            heads.append((solved + prior) * scale.mT)
            biases.append(usual - mean @ heads[-1])
        logits = torch.cat(biases, 2).baddbmm(vectors, torch.cat(heads, 2)) * weights["log_scale"].exp()
        logits = logits.masked_fill(batch["present"].flatten() == 0, -1e4)
        return logits.view(len(logits), -1, batch["present"].shape[1]).index_select(1, batch["query"])

    def _prior(self, weights: Weights, examples: Tensor, teaching: Tensor, training: bool) -> Tensor:
        first, second = "generator.layers.0.", "generator.layers.1."
        hidden = weights[f"{first}bias"].baddbmm(examples, weights[f"{first}weight"].mT).tanh()
        if training and "generator_dropout" in self.used:
            hidden = hidden * self.kept("generator_dropout", (1, HIDDEN_WIDTH))
        pooled, totals = teaching.T @ hidden, teaching.sum(0)[:, None]
        prior = (totals * weights[f"{second}bias"]).baddbmm(pooled, weights[f"{second}weight"].mT) / HIDDEN_WIDTH
        if "prototype_lr" in self.used:
            prior = prior + teaching.T @ examples * weights["prototype"]
        if training and "prior_dropout" in self.used:
            prior = prior * (self.kept("prior_dropout", (1, 1)) > 0)
        return prior.mT


class _Ridge(torch.autograd.Function):
    """`Xᵀ(XXᵀ + λI)⁻¹Y`, with a backward pass that uses the same factor."""

    @staticmethod
    def forward(context: Any, vectors: Tensor, targets: Tensor, penalty: Tensor) -> Tensor:
        gram = vectors @ vectors.mT
        gram.diagonal(0, 1, 2).add_(penalty[:, 0])
        factor = torch.linalg.cholesky_ex(gram).L
        solved = _solved(factor, targets)
        context.save_for_backward(vectors, factor, solved, weights := vectors.mT @ solved)
        return weights

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (gradient,), (vectors, factor, solved, weights) = gradients, context.saved_tensors
        back = _solved(factor, vectors @ gradient)
        left, right = torch.cat([solved, -back], 2), torch.cat([gradient - vectors.mT @ back, weights], 2)
        return left @ right.mT, back, -(back * solved).sum((1, 2), keepdim=True)


def _solved(factor: Tensor, targets: Tensor) -> Tensor:
    half = torch.linalg.solve_triangular(factor, targets, upper=False)
    return torch.linalg.solve_triangular(factor.mT, half, upper=True)


@torch.no_grad()
def chances(batch: Batch, logits: Tensor) -> tuple[Tensor, Tensor]:
    """Each tag's chance under the chain, in the logits' shape, and each word's part of its row's log total."""
    best, follows = logits.amax(2, keepdim=True), batch["follows"]
    steps = (logits - best).clamp(min=-30).exp().transpose(0, 1).contiguous().split(batch["step_sizes"])
    reach, forward, totals = torch.ones_like(steps[0]), [], []
    for step in steps:
        here = reach[: len(step)] * step
        totals.append(here.sum(2, keepdim=True))
        forward.append(here / totals[-1])
        reach = forward[-1] @ follows
    rest = torch.ones(sum(batch["step_sizes"]), *steps[0].shape[1:], device=logits.device)
    parts = rest.split(batch["step_sizes"])
    for at in range(len(steps) - 1, 0, -1):
        here = steps[at] * parts[at]
        torch.matmul(here / here.sum(2, keepdim=True), follows.T, out=parts[at - 1][: len(here)])
    both = torch.cat(forward) * rest
    return (both / both.sum(2, keepdim=True)).transpose(0, 1), torch.cat(totals)[..., 0].log().T + best[..., 0]
