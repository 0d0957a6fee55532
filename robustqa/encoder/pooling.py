"""Which vectors get logits: one for each token, or one for each row."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from robustqa.encoder.batching import Row, pad, token_mask


class EveryToken:
    reads_middle = False  # whether `hidden` is to hold the middle layer's vectors before the last's

    def width(self, encoder_width: int) -> int:
        return encoder_width

    def vectors(self, hidden: Tensor, rows: Sequence[Row]) -> Tensor:
        """[tokens, width] to [vectors, width]."""
        return hidden

    def padded_vectors(self, hidden: Tensor, mask: Tensor, types: Tensor, *words: Tensor) -> Tensor:
        """The same for an exported model, from [rows, length, width] and two of [rows, length]."""
        return hidden

    def split_logits(self, logits: Tensor, rows: Sequence[Row]) -> Sequence[Tensor]:
        """[vectors, outputs] to one tensor for each row."""
        return logits.split([len(row) for row in rows])


@dataclass(frozen=True)
class WholeRow(EveryToken):
    """`kind` is the `mean` of the tokens, `cls`, their `max`, or `balanced`: the mean of a pair's two means."""

    kind: str | None = "mean"
    unit: bool = False  # whether each layer's vector is scaled to length one
    reads_middle: bool = False

    def width(self, encoder_width: int) -> int:
        return encoder_width * (1 + self.reads_middle)

    def vectors(self, hidden: Tensor, rows: Sequence[Row]) -> Tensor:
        return self._scaled(self._pooled(hidden, rows))

    def padded_vectors(self, hidden: Tensor, mask: Tensor, types: Tensor, *words: Tensor) -> Tensor:
        return self._scaled(self._padded(hidden, mask, types))

    def _scaled(self, vectors: Tensor) -> Tensor:
        layers = vectors.unflatten(1, (1 + self.reads_middle, -1))
        return functional.normalize(layers, dim=2).flatten(1) if self.unit else vectors

    def _pooled(self, hidden: Tensor, rows: Sequence[Row]) -> Tensor:
        if self.kind == "max":
            return torch.stack([tokens.amax(0) for tokens in hidden.split([len(row) for row in rows])])
        types = pad([row.type_ids for row in rows], 0, hidden.device)
        mask = token_mask(rows, hidden.device)
        weights = self._token_weights(mask.to(hidden), types.to(hidden))[mask]
        return torch.block_diag(*weights[None].split([len(row) for row in rows], 1)) @ hidden

    def _padded(self, hidden: Tensor, mask: Tensor, types: Tensor) -> Tensor:
        if self.kind == "max":
            return hidden.masked_fill(mask[..., None] == 0, -torch.inf).amax(1)
        return (self._token_weights(mask.to(hidden), types.to(hidden))[..., None] * hidden).sum(1)

    def _token_weights(self, mask: Tensor, types: Tensor) -> Tensor:
        """[rows, length], each row summing to one."""
        weights = mask
        if self.kind == "cls":
            weights = mask * (mask.cumsum(1) == 1)
        elif self.kind == "balanced":
            first, second = (part / part.sum(1, keepdim=True).clamp(min=1) for part in (mask - types, types))
            weights = first + second
        return weights / weights.sum(1, keepdim=True)

    def split_logits(self, logits: Tensor, rows: Sequence[Row]) -> Sequence[Tensor]:
        return logits.unbind()
