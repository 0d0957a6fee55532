"""The pooling and the head as ONNX, traced from their own code; and so the encoder too, where it cannot be written."""

import copy
import logging
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from transformers import AutoModel

from robustqa.encoder.backbone import last_hidden
from robustqa.meta.learner import Learner
from robustqa.runtime.network import TOKEN_INPUTS, padded
from robustqa.training.exporting.graph import HIDDEN, OPSET


def pad_id(learner: Learner) -> int:
    return learner.encoder.backbone.config.pad_token_id or 0


def tensors_of(learner: Learner, rows: Sequence[Any]) -> dict[str, Tensor]:
    return {name: torch.from_numpy(own) for name, own in padded(rows, pad_id(learner)).items()}


def taken_by(learner: Learner, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: inputs[name] for name in TOKEN_INPUTS[: 2 + learner.encoder.takes_segments]}


class Top(nn.Module):
    def __init__(self, learner: Learner, dataset: str | None, correction: nn.Linear | None = None) -> None:
        super().__init__()
        self.head, self.correction, self._vectors = learner.head, correction, learner.task.pooling.padded_vectors
        self.register_buffer("written", learner.written_for(dataset))

    def forward(self, hidden: Tensor, *others: Tensor) -> Tensor:
        logits = self.head(vectors := self._vectors(hidden, *others), self.written).logits
        return logits if self.correction is None else logits + self.correction(vectors)


class _Whole(nn.Module):
    """The stock encoder, with none of our kernels."""

    def __init__(self, learner: Learner, top: Top) -> None:
        super().__init__()
        self.backbone, self.top, self._middle = learner.encoder.backbone, top, learner.encoder.middle
        self._names = list(taken_by(learner, dict.fromkeys(TOKEN_INPUTS, torch.empty(0))))
        if not learner.encoder.is_whole_model:
            self.backbone = AutoModel.from_config(copy.deepcopy(self.backbone.config), attn_implementation="eager")
            self.backbone.load_state_dict(learner.encoder.backbone.state_dict(), strict=False)  # it may add a pooler

    def forward(self, *inputs: Tensor) -> Tensor:
        hidden = last_hidden(self.backbone, dict(zip(self._names, inputs, strict=False)), self._middle)
        return self.top(hidden, *inputs[1:])


def traced_whole(learner: Learner, top: Top, row: Any) -> onnx.ModelProto:
    return _traced(_Whole(learner, top), _samples(learner, row))


def with_top(encoder: onnx.ModelProto, learner: Learner, top: Top, row: Any) -> onnx.ModelProto:
    """The encoder's graph, continued to the logits."""
    inputs, width = _samples(learner, row), learner.encoder.width * (1 + (learner.encoder.middle is not None))
    hidden = torch.zeros(*inputs.pop(TOKEN_INPUTS[0]).shape, width)
    graph, own = encoder.graph, _traced(top, {HIDDEN: hidden} | inputs).graph
    graph.node.extend(own.node)
    graph.initializer.extend(own.initializer)
    graph.input.extend(each for each in own.input if each.name not in (HIDDEN, *TOKEN_INPUTS))
    graph.output[0].CopyFrom(own.output[0])
    return encoder


def _samples(learner: Learner, row: Any) -> dict[str, Tensor]:
    """Two rows and two words at least: a trace takes a size of one to be fixed."""
    inputs = tensors_of(learner, [row, row])
    return {name: own if name in TOKEN_INPUTS else torch.cat([own, own], 1) for name, own in inputs.items()}


def _traced(module: nn.Module, inputs: Mapping[str, Tensor]) -> onnx.ModelProto:
    sizes = torch.export.ShapesCollection()
    for each in inputs.values():
        sizes[each] = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it reports each optional package that is absent
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            given := tuple(inputs.values()),
            input_names=list(inputs),
            output_names=["logits"],
            dynamic_shapes=sizes.dynamic_shapes(module, given),
            opset_version=OPSET,
            verbose=False,
        )
    assert program
    model = program.model_proto
    for node in model.graph.node:
        node.ClearField("metadata_props")  # stack traces, with this machine's paths
    return model
