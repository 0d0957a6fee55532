"""The network: a task's rows go through an encoder and a head, whose step sizes it also learns."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pkgutil import resolve_name
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from robustqa.encoder.backbone import EMBEDDINGS, Encoder
from robustqa.encoder.batching import Row
from robustqa.encoder.kernels import with_filler
from robustqa.encoder.origin import Origin
from robustqa.heads.head import HEAD_GROUP, Head, Output, Support
from robustqa.heads.settings import HEADS, HeadSettings
from robustqa.meta.episodes import Cut
from robustqa.meta.hooks import ReleasedTask
from robustqa.meta.task import Task

WRITTEN = "written"  # among fast weights, the name of those that the head wrote


class Learner(nn.Module):
    """`written` holds what a generator wrote for each dataset, with the default under None."""

    def __init__(self, task: Task, encoder: Encoder, head: Head | nn.Linear | None) -> None:
        super().__init__()
        self.task = ReleasedTask(task) if hasattr(task, "write_head") else task
        self.encoder, self.width = encoder, self.task.pooling.width(encoder.width)
        encoder.middle = encoder.backbone.config.num_hidden_layers // 2 if self.task.pooling.reads_middle else None
        self.origin: Origin | None = None
        self.recipe: dict[str, Any] = {}  # the settings that it hands on to its next fine-tuning
        self.remembered: Tensor | None = None  # vectors of training rows, good until the encoder changes
        self.use_head(head if isinstance(head, Head) else Head(head))

    @property
    def device(self) -> torch.device:
        return self.encoder.hardware.device

    @property
    def has_output_layer(self) -> bool:
        return self.head.linear is not None or self.head.generates

    def use_head(self, head: Head) -> None:
        self.head = head
        self.written: dict[str | None, Tensor] = {}
        groups = [*map(_encoder_group, range(EMBEDDINGS, len(self.encoder.layers))), *head.adapted().values()]
        self.step_sizes = StepSizes([*groups, HEAD_GROUP] if head.generates else [])
        self.to(self.device)

    def add_plain_head(self) -> nn.Linear:
        self.head.linear = nn.Linear(self.width, self.task.output_count()).to(self.device)
        return self.head.linear

    def add_generator(self, settings: HeadSettings) -> None:
        build = resolve_name(HEADS[settings.head or self.task.usual_head])
        self.use_head(build(self.head.linear, self.width, self.task.form, settings))

    def prepare_for(self, examples: Sequence[Any], generated: bool) -> None:
        """Make ready to train on these examples, with generated weights or not. Call this before making features."""
        self.remembered = None
        if self.task.choose_outputs(examples, generated):
            self.head.drop_linear()
            self.written = {}
            if not generated:
                self.use_head(Head())

    def written_for(self, dataset: str | None) -> Tensor | None:
        return self.written.get(dataset, self.written.get(None))

    def set_written(self, written: Mapping[str | None, Tensor]) -> None:
        """Without a default among them, the head derives one."""
        self.written = {name: weights.detach() for name, weights in written.items()}
        if written and None not in written:
            self.written[None] = self.head.average(list(self.written.values()))

    def adaptable(self, top_layers: int | None) -> dict[str, str]:
        """The name of each parameter that the inner loop adapts, with the group whose step size it takes."""
        lowest = self.encoder.lowest_of(top_layers)
        groups = {
            f"encoder.{name}": _encoder_group(depth)
            for name, parameter, depth in self.encoder.parameter_depths()
            if depth >= lowest and parameter.requires_grad
        }
        return groups | {f"head.{name}": group for name, group in self.head.adapted().items()}

    def forward(self, rows: Sequence[Row], written: Tensor | None) -> Output:
        """One micro-batch. The output layers stay out of autocast: bf16 logits tie too often."""
        return self.head(self._vectors(rows), written, self._in_precision)

    def write(self, support: Sequence[Row]) -> Tensor:
        """The head's weights, from support rows of every class. Gradients flow back to the head and the encoder."""
        parts = ((self._vectors(rows), self.task.targets(rows)) for rows in self.micro_batches(support))
        return self.head.write((Support(own, targets.to(own)) for own, targets in parts), self._in_precision)

    def loss_shares(self, batch: Sequence[Row], weights: Mapping[str, Tensor]) -> Iterator[Tensor]:
        """Parts that add up to the batch's summed loss, with `weights` in place of the learner's own of those names.

        Each part can go backward before the next is computed.
        """
        fast, parts = {name: weights[name] for name in weights.keys() - {WRITTEN}}, self.micro_batches(batch)
        outputs = (functional_call(self, fast, (rows, weights.get(WRITTEN))) for rows in parts)
        if self.task.couples_rows and parts:
            whole = Output(*map(torch.cat, zip(*outputs, strict=True)))
            yield self.task.losses(whole, [row for rows in parts for row in rows]).sum()
        else:
            yield from (self.task.losses(output, rows).sum() for output, rows in zip(outputs, parts, strict=True))

    def loss_of_cuts(self, rows: Sequence[Row], cuts: Sequence[Cut]) -> Tensor:
        """Their mean query loss, each under its own head. The rows are encoded once, which is most of the cost."""
        by_place: dict[int, Tensor] = {}
        for places in self.encoder.passes([len(row) for row in rows]):
            part = [rows[at] for at in places]
            by_place.update(zip(places, self.task.pooling.split_logits(self._vectors(part), part), strict=True))
        losses = []
        for cut in cuts:
            given, asked = (torch.vstack([by_place[at] for at in side]) for side in cut)
            support = Support(given, self.task.targets([*cut.support.values()]).to(given))
            output = self.head(asked, self.head.write([support], self._in_precision), self._in_precision)
            losses.append(self.task.losses(output, [*cut.query.values()]).mean())
        return torch.stack(losses).mean()

    @torch.no_grad()
    def encode(self, rows: Sequence[Row]) -> tuple[Tensor, list[Any]]:
        """The vectors [vectors, width] without dropout, and the rows in the order that they were taken."""
        self.eval()
        parts = self.micro_batches(rows)
        return torch.cat([self._vectors(part) for part in parts]), [row for part in parts for row in part]

    def micro_batches(self, rows: Sequence[Row]) -> list[list[Any]]:
        return [[rows[index] for index in indices] for indices in self.encoder.passes([len(row) for row in rows])]

    def _vectors(self, rows: Sequence[Row]) -> Tensor:
        return self.task.pooling.vectors(self.encoder(rows), rows)

    def _in_precision(self, module: nn.Module, vectors: Tensor) -> Tensor:
        with self.encoder.hardware.autocast():
            return module(with_filler(vectors))[: len(vectors)].to(vectors.dtype)


def _encoder_group(depth: int) -> str:
    return "embeddings" if depth == EMBEDDINGS else f"layer_{depth}"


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
