"""LEOPARD's head: the generator g writes the weights, and they read the projection h."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from robustqa.heads.forms import Rows
from robustqa.heads.head import Head, Output, Runner, Support
from robustqa.heads.layers import PROJECTION_WIDTH, Attention, Mlp, pool_by_class, start_as_prototypes
from robustqa.heads.settings import HeadSettings


class LeopardHead(Head):
    """A trained plain layer is kept, and the generated logits join it through a gate that starts at zero."""

    name = "leopard"

    def __init__(self, linear: nn.Linear | None, width: int, form: Rows, settings: HeadSettings) -> None:
        super().__init__(linear)
        self.width, self.form = width, form
        self.gate = None if linear is None else nn.Parameter(torch.zeros(()))
        self.projection = Mlp(width, PROJECTION_WIDTH, settings.projection_layers or 2, settings.mlp_init)
        self.generator = Mlp(width, form.generator_width(PROJECTION_WIDTH), 2, settings.mlp_init)
        if settings.mlp_init == "prototype":
            start_as_prototypes(self.projection, self.generator)
        self.attention = Attention(width) if settings.pooling == "attention" else None

    def write(self, support: Iterable[Support], run: Runner = nn.Module.__call__) -> Tensor:
        score = self.attention or (lambda vectors: vectors.new_zeros(len(vectors)))
        generate, classes = partial(run, self.generator), self.form.classes
        parts = ((generate(vectors), classes(targets), score(vectors)) for vectors, targets in support)
        return self.form.write_head(pool_by_class(parts))

    def read_out(self, vectors: Tensor, written: Tensor, run: Runner) -> Output:
        projected = run(self.projection, vectors)
        logits = self.form.logits(projected, written)
        if self.linear is not None and self.gate is not None:
            logits = self.linear(vectors) + self.gate * logits
        return Output(logits, projected)

    def average(self, written: Sequence[Tensor]) -> Tensor:
        return self.form.default_head(written)

    def adapted(self) -> dict[str, str]:
        names = (name for name, _ in self.projection.named_parameters("projection"))
        return {name: f"projection_{name.split('.')[2]}" for name in names} | super().adapted()

    def saved_settings(self) -> dict[str, Any]:
        pooling = "attention" if self.attention else "mean"
        return super().saved_settings() | {"projection_layers": len(self.projection.layers), "pooling": pooling}

    def configure(self, settings: HeadSettings) -> None:
        if settings.pooling:
            self.attention = (self.attention or Attention(self.width)) if settings.pooling == "attention" else None

    def drop_linear(self) -> None:
        self.linear = self.gate = None
