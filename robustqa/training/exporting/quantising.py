"""The encoder's graph in int8, with the answers that it had.

One scale for a whole tensor lets a few outliers take all the precision, and makes an answer depend on its batch. So
each token and each output has its own scale, and the channels that a LayerNorm blows up hand part of their size to the
weights (SmoothQuant: Xiao et al. 2023). Attention, the norms and the head stay in float.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

from robustqa.encoder.batching import Row
from robustqa.heads.ridge import Ridge
from robustqa.meta.learner import Learner
from robustqa.runtime.network import Network
from robustqa.training.exporting.graph import MICROSOFT, EncoderGraph, parts_of

_SMOOTHING, _LEAST_FACTOR = 0.5, 0.25
_GELU_FLOOR, _GELU_ZERO = 0.171, 16  # GELU is never under minus this, so few steps need lie below zero
_PENALTIES, _WORTH_REFITTING = (0.1, 1, 10), 0.95


class Int8Graph(EncoderGraph):
    def __init__(self, learner: Learner, rows: Sequence[Row]) -> None:
        """`rows` show which channels are large."""
        super().__init__(learner.encoder)
        self._largest: dict[nn.Module, Tensor] = {}

        def note(linear: nn.Module, given: tuple[Tensor]) -> None:
            own = given[0].flatten(0, -2).abs().amax(0)
            self._largest[linear] = own.maximum(self._largest.get(linear, own))

        with ExitStack() as hooks:
            for linears in (parts_of(layer, nn.Linear) for layer in learner.encoder.layers):
                for linear in (linears[0], linears[-2]):  # those that read a LayerNorm
                    hooks.enter_context(linear.register_forward_pre_hook(note))
            self.vectors, self.rows = learner.encode(rows)

    def lookup(self, table: Tensor, ids: str) -> str:
        steps, scales = _in_bytes(table, table.abs())
        found = self.op("Cast", self.op("Gather", steps, ids), to=TensorProto.FLOAT)
        return self.op("Mul", found, self.op("Gather", scales, ids))

    def linear(self, hidden: str, layer: nn.Linear) -> str:
        return self.op("Add", *self._products(hidden, [layer]), layer.bias)

    def mask(self, real: str) -> str:
        return self.op("Cast", real, to=TensorProto.INT32)

    def attention(self, hidden: str, layers: Sequence[nn.Linear], mask: str) -> str:
        """The fast kernel takes no mask, so a pass without padding gives it none."""
        inputs = [*self._products(hidden, layers), self.constant(torch.cat([each.bias for each in layers]))]

        def branch(*given: str) -> Any:
            name = f"{hidden}/attended {len(given)}"
            node = helper.make_node("MultiHeadAttention", given, [name], num_heads=self.heads, domain=MICROSOFT)
            return helper.make_graph([node], name, [], [helper.make_tensor_value_info(name, TensorProto.FLOAT, None)])

        all_real = self.op("Cast", self.op("ReduceMin", mask, keepdims=0), to=TensorProto.BOOL)
        return self.op("If", all_real, then_branch=branch(*inputs), else_branch=branch(*inputs, mask))

    def feed_forward(self, hidden: str, widen: nn.Linear, narrow: nn.Linear) -> str:
        wide = self.op("FastGelu", *self._products(hidden, [widen]), widen.bias, domain=MICROSOFT)
        tokens = self._tokens_in_bytes(wide, wide, _GELU_ZERO, _GELU_FLOOR / _GELU_ZERO)
        return self.op("Add", self._product(tokens, narrow.weight), narrow.bias)

    def _products(self, hidden: str, layers: Sequence[nn.Linear]) -> list[str]:
        """Without their biases, of layers that read the same vectors."""
        factors = torch.ones(())
        if (largest := self._largest.get(layers[0])) is not None:
            weights = torch.cat([each.weight for each in layers]).abs().amax(0)
            factors = largest.clamp(min=1e-3) ** _SMOOTHING / weights.clamp(min=1e-6) ** (1 - _SMOOTHING)
            factors = (factors / factors.median()).clamp(min=_LEAST_FACTOR)
            hidden = self.op("Mul", hidden, 1 / factors)
        tokens = self._tokens_in_bytes(hidden, self.op("Abs", hidden), 128, 1e-12)
        return [self._product(tokens, each.weight * factors) for each in layers]

    def _tokens_in_bytes(self, hidden: str, sizes: str, zero: int, least: float) -> tuple[str, str, int]:
        """With their scales [rows, length, 1], and the step that stands for zero."""
        largest = self.op("ReduceMax", sizes, np.array([-1]))
        scales = self.op("Max", self.op("Mul", largest, np.float32(1 / (255 - zero))), np.float32(least))
        scaled = self.op("Mul", hidden, self.op("Reciprocal", scales))
        return self.op("QuantizeLinear", scaled, np.float32(1), np.uint8(zero)), scales, zero

    def _product(self, tokens: tuple[str, str, int], weight: Tensor) -> str:
        (hidden, scales, zero), (steps, own) = tokens, weight_in_bytes(weight)
        return self.op("MatMulIntegerToFloat", hidden, steps.T, scales, own[:, 0], np.uint8(zero), domain=MICROSOFT)


def weight_in_bytes(weight: Tensor) -> tuple[Tensor, Tensor]:
    """A processor without VNNI adds the products of two neighbours in 16 bits, so their sum must fit a byte too."""
    pairs = nn.functional.pad(weight, (0, weight.shape[1] % 2)).unflatten(1, (-1, 2)).sum(2)
    return _in_bytes(weight, torch.cat([weight, pairs], 1).abs())


def _in_bytes(matrix: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
    """With a scale for each row [rows, 1], under which its `sizes` fit."""
    scales = sizes.amax(1, keepdim=True).clamp(min=1e-12) / 127
    return (matrix / scales).round().to(torch.int8), scales


@torch.no_grad()
def refit_head(learner: Learner, graph: Int8Graph, encoder: Network, written: Tensor | None) -> nn.Linear | None:
    """What to add to the logits, by ridge regression from the int8 vectors. None unless rows that are left out gain."""
    wanted, rows = graph.vectors, graph.rows
    parts = [
        learner.task.pooling.vectors(torch.from_numpy(own), [row])
        for row, own in zip(rows, _hidden(encoder, rows), strict=True)
    ]
    vectors, groups = torch.cat(parts), torch.repeat_interleave(torch.tensor(list(map(len, parts))))
    errors = learner.head(wanted, written).logits - learner.head(vectors, written).logits
    if len(groups.unique()) < 2:
        return None
    size = float(vectors.var(0).sum()) + 1e-12
    fit = Ridge(vectors, errors, size)
    left = {each: (fit.solve(each * size).leave_one_out(groups) - errors).square().mean() for each in _PENALTIES}
    if left[best := min(left, key=left.__getitem__)] >= _WORTH_REFITTING * errors.square().mean():
        return None
    correction = nn.Linear(*fit.solve(best * size).weights.shape)
    correction.load_state_dict({"weight": fit.weights.T, "bias": fit.bias})
    return correction


def _hidden(encoder: Network, rows: Sequence[Row]) -> Any:
    """Of every token, also for rows of words."""
    return encoder([Row(row.input_ids, row.type_ids) for row in rows])
