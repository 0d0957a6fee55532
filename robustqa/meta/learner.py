"""The network: an encoder under a plain output layer, a generated one, or both."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from robustqa.encoder.backbone import EMBEDDINGS, Encoder
from robustqa.encoder.batching import Row
from robustqa.encoder.kernels import with_filler
from robustqa.encoder.origin import Origin
from robustqa.meta.generator import PROJECTION_WIDTH, Attention, ClassAttention, ClassMeans, Mlp, start_as_prototypes
from robustqa.meta.hooks import Hooks
from robustqa.meta.step_sizes import StepSizes
from robustqa.meta.task import Output, Task

HEAD_GROUP = "head"
INITIAL_STEP_SIZE = 0.02


def _encoder_group(depth: int) -> str:
    return "embeddings" if depth == EMBEDDINGS else f"layer_{depth}"


class Leopard(nn.Module):
    """What LEOPARD adds to an encoder. The gate starts at zero, so adding this to a trained model changes nothing."""

    def __init__(self, task: Task, encoder: Encoder, projection_layers: int, gated: bool, init: str) -> None:
        super().__init__()
        self.projection = Mlp(encoder.width, PROJECTION_WIDTH, projection_layers, init)
        self.generator = Mlp(encoder.width, task.generator_width(PROJECTION_WIDTH), 2, init)
        if init == "prototype":
            start_as_prototypes(self.projection, self.generator)
        self.attention: Attention | None = None
        self.gate = nn.Parameter(torch.zeros(())) if gated else None
        groups = [_encoder_group(depth) for depth in range(EMBEDDINGS, len(encoder.layers))]
        groups += [f"projection_{index}" for index in range(projection_layers)]
        self.step_sizes = StepSizes([*groups, HEAD_GROUP], INITIAL_STEP_SIZE)


class Learner(nn.Module):
    """`heads` holds generated heads by dataset name, with the default under None."""

    def __init__(self, task: Task, encoder: Encoder, plain_head: nn.Linear | None) -> None:
        super().__init__()
        self.task = task
        self.encoder = encoder
        self.plain_head = plain_head
        self.leopard: Leopard | None = None
        self.heads: dict[str | None, Tensor] = {}
        self.origin: Origin | None = None
        self.to(self.device)

    @property
    def device(self) -> torch.device:
        return self.encoder.hardware.device

    @property
    def meta(self) -> Leopard:
        if self.leopard is None:
            raise RuntimeError("this model has no generator")
        return self.leopard

    @property
    def hooks(self) -> Hooks:
        return self.task if isinstance(self.task, Hooks) else Hooks()

    @property
    def has_output_layer(self) -> bool:
        return self.plain_head is not None or self.leopard is not None

    def adopt(self, examples: Sequence[Any], generated: bool) -> None:
        """Make ready to train on these examples, with generated heads or not. Call this before making features."""
        if self.hooks.adopt(examples, generated):
            self.plain_head, self.heads = None, {}
            if not generated:
                self.leopard = None
            elif self.leopard:
                self.leopard.gate = None

    def add_plain_head(self) -> nn.Linear:
        self.plain_head = nn.Linear(self.encoder.width, self.task.output_count()).to(self.device)
        return self.plain_head

    def add_generator(self, projection_layers: int = 2, init: str = "default") -> None:
        gated = self.plain_head is not None
        self.leopard = Leopard(self.task, self.encoder, projection_layers, gated, init).to(self.device)

    def add_attention(self) -> None:
        self.meta.attention = Attention(self.encoder.width).to(self.device)

    def head_for(self, dataset: str | None) -> Tensor | None:
        return self.heads.get(dataset, self.heads.get(None))

    def set_heads(self, heads: Mapping[str | None, Tensor]) -> None:
        """Replace all heads. Without a default among them, the task derives one."""
        self.heads = dict(heads)
        if heads and None not in heads:
            self.heads[None] = self.task.default_head([head.detach() for head in heads.values()])

    def adaptable(self, top_layers: int | None) -> dict[str, str]:
        """The name of each parameter that the inner loop adapts, with the group whose step size it takes."""
        lowest = self.encoder.lowest_of(top_layers)
        groups = {
            f"encoder.{name}": _encoder_group(depth)
            for name, parameter, depth in self.encoder.parameter_depths()
            if depth >= lowest and parameter.requires_grad
        }
        for name, _ in self.meta.projection.layers.named_parameters():
            groups[f"leopard.projection.layers.{name}"] = f"projection_{name.partition('.')[0]}"
        if self.plain_head is not None:
            groups |= {f"plain_head.{name}": HEAD_GROUP for name, _ in self.plain_head.named_parameters()}
        return groups

    def micro_batches(self, rows: Sequence[Row]) -> Iterator[list[Any]]:
        for indices in self.encoder.passes([len(row) for row in rows]):
            yield [rows[index] for index in indices]

    def loss_shares(self, batch: Sequence[Row], forward: Callable[[list[Any]], Output]) -> Iterator[Tensor]:
        """Parts that add up to the sum of the batch's losses. Each can go backward before the next is computed."""
        parts = list(self.micro_batches(batch))
        if self.hooks.couples_rows and parts:
            whole = Output(*(torch.cat(tensors) for tensors in zip(*map(forward, parts), strict=True)))
            yield self.task.losses(whole, [row for rows in parts for row in rows]).sum()
        else:
            yield from (self.task.losses(forward(rows), rows).sum() for rows in parts)

    @torch.no_grad()
    def encode(self, rows: Sequence[Row]) -> tuple[Tensor, list[Any]]:
        """The vectors [vectors, width] without dropout, and the rows in the order that they were taken."""
        self.eval()
        parts = list(self.micro_batches(rows))
        return torch.cat([self._vectors(part) for part in parts]), [row for part in parts for row in part]

    def forward(self, rows: Sequence[Row], head: Tensor | None) -> Output:
        """One micro-batch. The output layers stay out of autocast: bf16 logits tie too often."""
        return self.read_out(self._vectors(rows), head, self._mlp)

    def read_out(
        self, vectors: Tensor, head: Tensor | None, run: Callable[[Mlp, Tensor], Tensor] = Mlp.forward
    ) -> Output:
        """The output layers alone, on [..., width]."""
        plain = self.plain_head(vectors) if self.plain_head is not None else vectors.new_zeros(())
        if head is None:
            return Output(plain, vectors)
        projected = run(self.meta.projection, vectors)
        generated = self.task.logits(projected, head)
        return Output(generated if self.meta.gate is None else plain + self.meta.gate * generated, projected)

    def generate_head(self, support: Sequence[Row]) -> Tensor:
        """A head from support rows of every class. Gradients flow back to the generator and the encoder."""
        attention, means, weighted = self.meta.attention, ClassMeans(), ClassAttention()
        for rows in self.micro_batches(support):
            vectors = self._vectors(rows)
            generated, members = self._mlp(self.meta.generator, vectors), self.task.members(rows)
            if attention is None:
                means.add(generated, members)
            else:
                weighted.add(generated, members, attention(vectors))
        return self.task.write_head((means if attention is None else weighted).result())

    def _vectors(self, rows: Sequence[Row]) -> Tensor:
        return self.task.vectors(self.encoder(rows), rows)

    def _mlp(self, mlp: Mlp, vectors: Tensor) -> Tensor:
        with self.encoder.hardware.autocast():
            return mlp(with_filler(vectors))[: len(vectors)].to(vectors.dtype)
