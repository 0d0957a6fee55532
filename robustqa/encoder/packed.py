"""The CPU fast path: the stock model's own layers, run on rows laid end to end with no padding."""

from collections.abc import MutableMapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, PreTrainedModel

from robustqa.encoder.backbone import Encoder
from robustqa.encoder.batching import Row, token_mask
from robustqa.encoder.hardware import Hardware
from robustqa.encoder.kernels import packed_attention, use_cpu_kernels, with_filler

# Position enters these models only in the embeddings, and nothing follows the last layer.
PACKABLE = frozenset({"bert", "distilbert", "roberta", "xlm-roberta"})
CACHE_BYTES = 1536 * 2**20
_ATTENTION = "robustqa_packed"


class PackedEncoder(Encoder):
    """Also remembers the frozen layers' output for each row, until CACHE_BYTES are full."""

    def __init__(self, backbone: PreTrainedModel, hardware: Hardware) -> None:
        super().__init__(backbone, hardware)
        AttentionInterface.register(_ATTENTION, packed_attention)
        backbone.set_attn_implementation(_ATTENTION)
        use_cpu_kernels(backbone)
        # A dense gradient would be a third of the model, made anew for each micro-batch. See `clear_gradients`.
        backbone.get_input_embeddings().sparse = True
        self._frozen_outputs: MutableMapping[bytes, Tensor] = {}
        self._cached_bytes = 0

    def __setstate__(self, state: dict[str, Any]) -> None:
        AttentionInterface.register(_ATTENTION, packed_attention)  # a new process has not heard of it
        super().__setstate__(state)

    def train_only(self, top_layers: int | None) -> None:
        before = self.frozen_layers
        super().train_only(top_layers)
        if self.frozen_layers != before:
            self._frozen_outputs, self._cached_bytes = {}, 0

    def keep_frozen_outputs_in(self, store: MutableMapping[bytes, Tensor]) -> None:
        """Until `train_only` freezes other layers. What `store` holds must come from these very layers."""
        self._frozen_outputs, self._cached_bytes = store, 0

    def forward(self, rows: Sequence[Row]) -> Tensor:
        hidden = self._through_frozen_layers(rows) if self._cached_layers else self._embed(rows)
        hidden = self._run(self.layers[self._cached_layers : self.middle], hidden, rows)
        if self.middle is None:
            return hidden
        return torch.cat([hidden, self._run(self.layers[self.middle :], hidden, rows)], 1)

    @property
    def _cached_layers(self) -> int:
        return self.frozen_layers if self.middle is None else min(self.frozen_layers, self.middle)

    def _cost(self, lengths: list[int]) -> int:
        return sum(lengths)

    def _embed(self, rows: Sequence[Row]) -> Tensor:
        padded = self.backbone.embeddings(**self._padded_ids(rows))
        real = token_mask(rows, self.hardware.device).flatten().nonzero().squeeze(1)
        return padded.flatten(0, 1).index_select(0, real)

    def _run(self, layers: Sequence[nn.Module], hidden: Tensor, rows: Sequence[Row]) -> Tensor:
        lengths = [len(row) for row in rows]
        tokens = sum(lengths)
        hidden = with_filler(hidden)[None]
        if filler := hidden.shape[1] - tokens:
            lengths.append(filler)  # a row of its own, so no real token attends to it
        with self.hardware.autocast():
            for layer in layers:
                hidden = layer(hidden, None, lengths=lengths)
        return hidden.squeeze(0)[:tokens]

    @torch.no_grad()
    def _through_frozen_layers(self, rows: Sequence[Row]) -> Tensor:
        keys = [row.input_ids.tobytes() + row.type_ids.tobytes() for row in rows]
        unseen = {key: row for key, row in zip(keys, rows, strict=True) if key not in self._frozen_outputs}
        fresh: dict[bytes, Tensor] = {}
        if unseen:
            new_rows = list(unseen.values())
            hidden = self._run(self.layers[: self._cached_layers], self._embed(new_rows), new_rows)
            fresh = dict(zip(unseen, hidden.split([len(row) for row in new_rows]), strict=True))
            # Nothing is evicted: epochs revisit rows in cycles, which would always miss under least-recently-used.
            if self._cached_bytes + hidden.nbytes <= CACHE_BYTES:
                self._frozen_outputs.update(fresh)
                self._cached_bytes += hidden.nbytes
        return torch.cat([fresh[key] if key in fresh else self._frozen_outputs[key] for key in keys])


def build_encoder(backbone: PreTrainedModel, hardware: Hardware) -> Encoder:
    if backbone.config.model_type == "deberta":  # its stock attention mask overflows under autocast
        hardware = replace(hardware, precision="fp32")
    packable = hardware.device.type == "cpu" and backbone.config.model_type in PACKABLE
    return (PackedEncoder if packable else Encoder)(backbone, hardware)
