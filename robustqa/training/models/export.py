"""A learner in forms that run without this package, each checked against the original."""

import copy
import json
import logging
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import AutoModel

from robustqa.data import Example
from robustqa.encoder.backbone import last_hidden
from robustqa.encoder.batching import Row, pad, token_mask
from robustqa.encoder.pretrained import NO_FETCHED_CODE, quiet_transformers
from robustqa.errors import InputError
from robustqa.meta.inference import logits_by_example
from robustqa.meta.learner import Learner
from robustqa.training.checkpoint import save_learner

ONNX_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
TOLERANCE = 1e-2
# Padded inputs by name, each [rows, length], to logits with the rows first.
Exported = Callable[[dict[str, Tensor]], Tensor]


def export_stock(learner: Learner, folder: Path) -> Exported:
    """Only where `as_stock_model` gives one."""
    save_learner(learner, folder)
    with quiet_transformers():
        model = learner.task.stock_class.from_pretrained(folder, **NO_FETCHED_CODE).eval()

    def run(inputs: dict[str, Tensor]) -> Tensor:
        output = model(**_taken_by(learner, inputs))
        return torch.stack([output.start_logits, output.end_logits], -1)

    return run


class _Portable(nn.Module):
    """The stock encoder, with none of our kernels, under the learner's output layers."""

    def __init__(self, learner: Learner, dataset: str | None) -> None:
        super().__init__()
        self.backbone, self._taken = learner.encoder.backbone, partial(_taken_by, learner)
        if not learner.encoder.is_whole_model:
            self.backbone = AutoModel.from_config(copy.deepcopy(self.backbone.config), attn_implementation="eager")
            self.backbone.load_state_dict(learner.encoder.backbone.state_dict(), strict=False)  # it may add a pooler
        self.head, self._vectors = learner.head, learner.task.pooling.padded_vectors
        self.register_buffer("written", learner.written_for(dataset))

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor) -> Tensor:
        inputs = dict(zip(ONNX_INPUTS, (input_ids, attention_mask, token_type_ids), strict=True))
        hidden = last_hidden(self.backbone, self._taken(inputs))
        return self.head(self._vectors(hidden, attention_mask, token_type_ids), self.written).logits


def export_onnx(learner: Learner, folder: Path, examples: Sequence[Example], dataset: str | None) -> Exported:
    """`model.onnx`, the tokenizer, and the task's settings in `robustqa.json`. Two of the examples are traced."""
    import onnxruntime

    folder.mkdir(parents=True, exist_ok=True)
    sizes = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it reports each optional package that is absent
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _Portable(learner, dataset).eval(),
            tuple(_inputs(learner, learner.task.features([examples[0], examples[-1]]).rows([0, -1])).values()),
            folder / "model.onnx",
            input_names=ONNX_INPUTS,
            output_names=["logits"],
            dynamic_shapes=(sizes,) * len(ONNX_INPUTS),
            external_data=False,
            verbose=False,
        )
    learner.task.tokenizer.save_pretrained(folder)
    options = {name: value for name, value in learner.task.saved_options().items() if name != "memory"}
    (folder / "robustqa.json").write_text(json.dumps({"task": learner.task.name, **options}))
    session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    names = [each.name for each in session.get_inputs()]
    return lambda inputs: torch.from_numpy(session.run(None, {name: inputs[name].numpy() for name in names})[0])


@torch.no_grad()
def check(learner: Learner, run: Exported, examples: Sequence[Example], dataset: str | None) -> str:
    """Raises if any logit is further off than rounding explains. A tie can still change an answer."""
    task, same, largest = learner.task, 0, 0.0
    exported = task.without_reranking() or task
    outputs = logits_by_example(learner, task.features(examples), dataset)
    for example, (rows, ours) in zip(examples, outputs, strict=True):
        padded = (logits for at in range(0, len(rows), 8) for logits in run(_inputs(learner, rows[at : at + 8])))
        theirs = [logits[: len(own)] for logits, own in zip(padded, ours, strict=True)]
        differences = torch.cat([(new - old).flatten() for new, old in zip(theirs, ours, strict=True)])
        largest = max(largest, float(differences.nan_to_num(torch.inf).abs().max()))
        same += exported.predict(example, rows, theirs).text == task.predict(example, rows, ours).text
    agreement = f"{same} of {len(examples)} answers agree with the original's"
    if largest > TOLERANCE:
        raise InputError(f"the exported model's logits differ by {largest:.2g}; {agreement}")
    return f"{agreement}, and logits within {largest:.1e}"


def _inputs(learner: Learner, rows: Sequence[Row]) -> dict[str, Tensor]:
    ids = pad([row.input_ids for row in rows], learner.encoder.backbone.config.pad_token_id or 0, learner.device)
    types = pad([row.type_ids for row in rows], 0, learner.device)
    return dict(zip(ONNX_INPUTS, (ids, token_mask(rows, learner.device).long(), types), strict=True))


def _taken_by(learner: Learner, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: inputs[name] for name in inputs if learner.encoder.takes_segments or name != "token_type_ids"}
