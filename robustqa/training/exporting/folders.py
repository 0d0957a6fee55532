"""The folder that runs in ONNX Runtime."""

import shutil
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import onnx

from robustqa import runtime
from robustqa.data import Example, write_json
from robustqa.errors import InputError
from robustqa.meta.learner import Learner
from robustqa.runtime.exported import EXPORT_FORMAT, MODEL_FILE, SETTINGS_FILE
from robustqa.runtime.network import Network
from robustqa.training.exporting.graph import EncoderGraph, can_write
from robustqa.training.exporting.quantising import Int8Graph, refit_head
from robustqa.training.exporting.tracing import Top, pad_id, traced_whole, with_top

_MOST_ROWS = 64
_SCRIPT = '''"""python predict.py FILE.jsonl"""

from pathlib import Path

from runtime.command import main

if __name__ == "__main__":
    raise SystemExit(main(Path(__file__).parent))
'''


def write_onnx(learner: Learner, folder: Path, examples: Sequence[Example], dataset: str | None, int8: bool) -> None:
    """In int8, the examples show the sizes of the channels, and refit the head."""
    features = learner.task.features(examples)
    rows = features.rows(range(0, len(features), -(-len(features) // _MOST_ROWS)))
    if not can_write(learner.encoder):
        if int8:
            raise InputError("--int8: only for a plain BERT, DistilBERT, RoBERTa or XLM-RoBERTa")
        model = traced_whole(learner, Top(learner, dataset), rows[0])
    elif int8:
        model = (graph := Int8Graph(learner, rows)).model()
        encoder = Network(model.SerializeToString(), pad_id(learner))
        correction = refit_head(learner, graph, encoder, learner.written_for(dataset))
        model = with_top(model, learner, Top(learner, dataset, correction), rows[0])
    else:
        model = with_top(EncoderGraph(learner.encoder).model(), learner, Top(learner, dataset), rows[0])
    learner.task.tokenizer.save_pretrained(folder)
    onnx.save(model, folder / MODEL_FILE)
    options = {name: value for name, value in learner.task.saved_options().items() if name != "memory"}
    if dataset in options.get("domains", ()):
        options["domains"] = {dataset: options["domains"][dataset]}
    own = {"format": EXPORT_FORMAT, "task": learner.task.name, "int8": int8, "pad_id": pad_id(learner)}
    write_json(folder / SETTINGS_FILE, own | options)
    shutil.copytree(Path(runtime.__file__).parent, folder / "runtime", ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "predict.py").write_text(_SCRIPT)
    pins = (f"{name}=={version(name)}\n" for name in ("numpy", "onnxruntime", "tokenizers"))
    (folder / "requirements.txt").write_text("".join(pins))
