"""Any BERT-like model from transformers, run as it comes: padded, through its own forward pass."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import PreTrainedModel

from robustqa.encoder.batching import Row, pad, token_mask
from robustqa.encoder.hardware import Hardware
from robustqa.runtime.rows import micro_batches

EMBEDDINGS = -1
_TOKENS_PER_PASS = {"cpu": 2304, "cuda": 16384}
# A backward pass keeps each trained layer's activations. Tokens times those layers, for under 4 GB on a CPU.
_KEPT_ACTIVATIONS = {"bf16": 6 * 2304, "fp32": 6 * 1536}
# Not cuDNN's, which builds a plan for each new shape: nearly every batch has one.
_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Tap(nn.Module):
    """Stands in for a stock task model's output layer, so that a head of ours can read what that layer would."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.outputs = outputs

    def forward(self, hidden: Tensor) -> Tensor:
        return hidden[..., : self.outputs]


def last_hidden(backbone: PreTrainedModel, inputs: Mapping[str, Tensor], after: int | None = None) -> Tensor:
    """[rows, length, width], from an encoder or a task model with a tap. The vectors `after` some layers go first."""
    if after is not None:
        output = backbone(**inputs, output_hidden_states=True)
        return torch.cat([output.hidden_states[after], output.last_hidden_state], -1)
    seen: list[Tensor] = []
    tap = next((part for part in backbone.children() if isinstance(part, Tap)), None)
    with tap.register_forward_pre_hook(lambda _, given: seen.append(given[0])) if tap else nullcontext():
        output = backbone(**inputs)
    return seen[0] if tap else output.last_hidden_state


class Encoder(nn.Module):
    def __init__(self, backbone: PreTrainedModel, hardware: Hardware) -> None:
        super().__init__()
        self.backbone = backbone
        self.hardware = hardware
        self.width: int = backbone.config.hidden_size
        self.tokens_per_pass = _TOKENS_PER_PASS.get(hardware.device.type, 4096)
        self.rows_per_pass = self.tokens_per_pass
        self.frozen_layers = 0
        self.middle: int | None = None  # if set, the vectors after that many layers are given too
        self.takes_segments: bool = getattr(backbone.config, "type_vocab_size", 0) > 1
        stacks = (module for module in backbone.modules() if isinstance(module, nn.ModuleList))
        depth = backbone.config.num_hidden_layers
        # A model that shares its layers' weights, such as ALBERT, counts as one layer.
        self.layers: list[nn.Module] = next((list(stack) for stack in stacks if len(stack) == depth), [backbone])

    @property
    def is_whole_model(self) -> bool:
        return self.backbone.base_model is not self.backbone

    @property
    def max_length(self) -> int:
        """RoBERTa's positions start after its padding index."""
        reserved = getattr(self.backbone.base_model.embeddings, "padding_idx", -1) + 1
        return self.backbone.config.max_position_embeddings - reserved

    def parameter_depths(self) -> Iterator[tuple[str, nn.Parameter, int]]:
        """Each parameter with its layer's number, or EMBEDDINGS. Those outside both go with the top layer."""
        depths = {parameter: depth for depth, layer in enumerate(self.layers) for parameter in layer.parameters()}
        depths |= dict.fromkeys(self.backbone.base_model.embeddings.parameters(), EMBEDDINGS)
        for name, parameter in self.named_parameters():
            yield name, parameter, depths.get(parameter, len(self.layers) - 1)

    def lowest_of(self, top_layers: int | None) -> int:
        """The depth at which the top layers begin. None means all of them, and the embeddings too."""
        return EMBEDDINGS if top_layers is None else max(len(self.layers) - top_layers, 0)

    def train_only(self, top_layers: int | None) -> None:
        """Freeze everything under the top layers, and unfreeze the rest."""
        lowest = self.lowest_of(top_layers)
        self.frozen_layers = max(lowest, 0)
        for _, parameter, depth in self.parameter_depths():
            parameter.requires_grad_(depth >= lowest)
        self.train(self.training)

    def train(self, mode: bool = True) -> Self:
        """Frozen layers run without dropout, so that their output depends on the input alone."""
        super().train(mode)
        if self.frozen_layers:
            for module in (self.backbone.base_model.embeddings, *self.layers[: self.frozen_layers]):
                module.eval()
        return self

    @contextmanager
    def dropping(self, rate: float | None) -> Iterator[None]:
        """For a while, every dropout layer has this rate. None leaves each its own."""
        usual = {part: part.p for part in self.modules() if isinstance(part, nn.Dropout)}
        for part, own in usual.items():
            part.p = own if rate is None else rate
        try:
            yield
        finally:
            for part, own in usual.items():
                part.p = own

    def passes(self, lengths: Sequence[int]) -> list[list[int]]:
        """Group rows, by index, into length-sorted micro-batches."""
        tokens, trained = self.tokens_per_pass, len(self.layers) - self.frozen_layers
        if trained and torch.is_grad_enabled() and self.hardware.device.type == "cpu":
            tokens = min(tokens, _KEPT_ACTIVATIONS[self.hardware.precision] // trained)
        return micro_batches(lengths, lambda batch: len(batch) <= self.rows_per_pass and self._cost(batch) <= tokens)

    def forward(self, rows: Sequence[Row]) -> Tensor:
        """Returns [tokens, width], or twice as wide with `middle`: the rows' tokens end to end, without padding."""
        mask = token_mask(rows, self.hardware.device)
        with self.hardware.autocast(), sdpa_kernel(_ATTENTION):
            hidden = last_hidden(self.backbone, self._padded_ids(rows) | {"attention_mask": mask.long()}, self.middle)
        return hidden[mask].to(self.backbone.dtype)  # some families end in bf16

    def _cost(self, lengths: list[int]) -> int:
        return len(lengths) * max(lengths)

    def _padded_ids(self, rows: Sequence[Row]) -> dict[str, Tensor]:
        config, device = self.backbone.config, self.hardware.device
        ids = {"input_ids": pad([row.input_ids for row in rows], config.pad_token_id or 0, device)}
        if self.takes_segments:
            ids["token_type_ids"] = pad([row.type_ids for row in rows], 0, device)
        return ids
