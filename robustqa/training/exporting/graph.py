"""A BERT-like encoder, written as an ONNX graph. That is faster to do and to run than a trace, and can be in int8."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from robustqa.encoder.backbone import Encoder
from robustqa.encoder.packed import PACKABLE
from robustqa.runtime.network import TOKEN_INPUTS

OPSET, HIDDEN, MICROSOFT = 23, "hidden", "com.microsoft"


def can_write(encoder: Encoder) -> bool:
    config = encoder.backbone.config
    activation = getattr(config, "hidden_act", None) or getattr(config, "activation", None)
    plain = getattr(config, "position_embedding_type", "absolute") == "absolute" and not encoder.is_whole_model
    return config.model_type in PACKABLE and activation == "gelu" and plain


def parts_of(layer: nn.Module, kind: Any) -> list[Any]:
    """Its linear layers are the query, key, value, output, widening and narrowing one, in that order."""
    return [part for part in layer.modules() if isinstance(part, kind)]


class EncoderGraph:
    """From TOKEN_INPUTS to HIDDEN, in fp32 and with standard operators alone."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder, self.heads = encoder, encoder.backbone.config.num_attention_heads
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    @torch.no_grad()
    def model(self) -> onnx.ModelProto:
        hidden, mask = self._embeddings(), self.mask(TOKEN_INPUTS[1])
        seen = [hidden]
        for layer in self._encoder.layers:
            (*asking, output, widen, narrow), norms = parts_of(layer, nn.Linear), parts_of(layer, nn.LayerNorm)
            attended = self.linear(self.attention(hidden, asking, mask), output)
            hidden = self._normed(self.op("Add", attended, hidden), norms[0])
            hidden = self._normed(self.op("Add", self.feed_forward(hidden, widen, narrow), hidden), norms[1])
            seen.append(hidden)
        read = [hidden] if self._encoder.middle is None else [seen[self._encoder.middle], hidden]
        self._nodes.append(helper.make_node("Concat", read, [HIDDEN], axis=2))
        inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, ["rows", "length"]) for name in TOKEN_INPUTS]
        output = helper.make_tensor_value_info(HIDDEN, TensorProto.FLOAT, ["rows", "length", None])
        graph = helper.make_graph(self._nodes, "robustqa", inputs, [output], self._constants)
        domains = {node.domain: 1 for node in self._nodes} | {"": OPSET}
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid(*own) for own in domains.items()], ir_version=11
        )

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and give its output's name. An input is such a name, or a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self._nodes.append(helper.make_node(kind, names, [name := f"encoder/{len(self._nodes)}"], **attributes))
        return name

    def lookup(self, table: Tensor, ids: str) -> str:
        return self.op("Gather", table, ids)

    def linear(self, hidden: str, layer: nn.Linear) -> str:
        return self.op("Add", self.op("MatMul", hidden, layer.weight.T), layer.bias)

    def mask(self, real: str) -> str:
        """[rows, length] to what `attention` takes."""
        bias = self.op(
            "Mul", self.op("Sub", self.op("Cast", real, to=TensorProto.FLOAT), np.float32(1)), np.float32(1e9)
        )
        square = self.op("Gather", self.op("Shape", real), np.array([1, 1]))
        return self.op("Expand", self.op("Unsqueeze", bias, np.array([1, 2])), square)

    def attention(self, hidden: str, layers: Sequence[nn.Linear], mask: str) -> str:
        parts = [self.linear(hidden, layer) for layer in layers]
        return self.op("Attention", *parts, mask, q_num_heads=self.heads, kv_num_heads=self.heads)

    def feed_forward(self, hidden: str, widen: nn.Linear, narrow: nn.Linear) -> str:
        return self.linear(self.op("Gelu", self.linear(hidden, widen)), narrow)

    def _embeddings(self) -> str:
        tables, (ids, mask, types) = self._encoder.backbone.embeddings, TOKEN_INPUTS
        # RoBERTa's positions start after its padding index.
        places = self.op("Add", self.op("CumSum", mask, np.int64(1)), np.int64(getattr(tables, "padding_idx", -1)))
        own = self.lookup(tables.word_embeddings.weight, ids)
        total = self.op("Add", own, self.op("Gather", tables.position_embeddings.weight, places))
        if segments := getattr(tables, "token_type_embeddings", None):
            which = types if self._encoder.takes_segments else np.int64(0)
            total = self.op("Add", total, self.op("Gather", segments.weight, which))
        return self._normed(total, tables.LayerNorm)

    def _normed(self, hidden: str, norm: nn.LayerNorm) -> str:
        return self.op("LayerNormalization", hidden, norm.weight, norm.bias, epsilon=norm.eps)

    def constant(self, value: Any) -> str:
        array = value.detach().numpy() if isinstance(value, Tensor) else np.asarray(value)
        self._constants.append(numpy_helper.from_array(array, name := f"encoder/constant {len(self._constants)}"))
        return name
