"""The stock set-ups, which need their own environment: `pip install "optimum-onnx[onnxruntime]" openvino nncf`.

`stock.py WORK` builds them from WORK/transformers. `stock.py WORK NAME STREAMS` runs one on WORK/rows.npz for each line
of its input, that many rows at a time, and prints the seconds.
"""

import os
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

NAMES = ("optimum-fp32", "optimum-int8", "openvino", "openvino-int8")
WITHOUT_BF16 = "openvino-int8-no-bf16"  # as on most laptops
Run = Callable[[Sequence[Any]], list[Any]]


def _inputs(ids: Any) -> dict[str, Any]:
    """One row a pass, so that no time goes to padding."""
    return {"input_ids": ids[None].astype(np.int64), "attention_mask": np.ones((1, len(ids)), np.int64)}


def build(work: Path) -> None:
    optimum, openvino, nncf = map(import_module, ("optimum.onnxruntime", "openvino", "nncf"))
    model = optimum.ORTModelForQuestionAnswering.from_pretrained(work / "transformers", export=True)
    model.save_pretrained(work / "plain")
    optimum.ORTOptimizer.from_pretrained(model).optimize(optimum.AutoOptimizationConfig.O3(), work / NAMES[0], None)
    # Optimum's own quantiser cannot find the types in its optimised graph, so this calls the one that it wraps.
    (work / NAMES[1]).mkdir(exist_ok=True)
    import_module("onnxruntime.quantization").quantize_dynamic(
        next((work / NAMES[0]).glob("*.onnx")),
        work / NAMES[1] / "model.onnx",
        per_channel=True,
        extra_options={"DefaultTensorType": 1},  # float
    )
    converted = openvino.convert_model(work / "plain" / "model.onnx")
    openvino.save_model(converted, work / NAMES[2] / "model.xml", compress_to_fp16=False)
    rows = [_inputs(ids) for ids in np.load(work / "calibration.npz").values()]
    quantised = nncf.quantize(
        converted, nncf.Dataset(rows), model_type=nncf.ModelType.TRANSFORMER, subset_size=len(rows)
    )
    openvino.save_model(quantised, work / NAMES[3] / "model.xml")


def _onnx_runtime(folder: Path, threads: int, streams: int) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads // streams
    session, workers = onnxruntime.InferenceSession(next(folder.glob("*.onnx")), options), ThreadPoolExecutor(streams)
    return lambda rows: list(workers.map(lambda ids: np.stack(session.run(None, _inputs(ids)), 2)[0], rows))


def _openvino(folder: Path, threads: int, streams: int) -> Run:
    """In its own choice of precision, which is bf16 where the processor has it."""
    openvino = import_module("openvino")
    settings: dict[str, Any] = {
        "INFERENCE_NUM_THREADS": threads,
        "NUM_STREAMS": streams,
        "ENABLE_CPU_PINNING": threads > 1,
    }
    if folder.name == WITHOUT_BF16:
        folder, settings["INFERENCE_PRECISION_HINT"] = folder.with_name(NAMES[3]), "f32"
    queue = openvino.AsyncInferQueue(openvino.Core().compile_model(folder / "model.xml", "CPU", settings), streams)

    def run(rows: Sequence[Any]) -> list[Any]:
        found: dict[int, Any] = {}
        queue.set_callback(lambda request, at: found.update({at: np.stack(list(request.results.values()), 2)[0]}))
        for at, ids in enumerate(rows):
            queue.start_async(_inputs(ids), at)
        queue.wait_all()
        return [found[at] for at in range(len(rows))]

    return run


def main(work: str, name: str = "", streams: str = "") -> None:
    os.environ.update(CI="true", NNCF_CI="1")  # OpenVINO and NNCF then send no usage statistics
    if not name:
        return build(Path(work))
    threads, rows = (
        int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1),
        list(np.load(Path(work, "rows.npz")).values()),
    )
    run = (_openvino if name.startswith("openvino") else _onnx_runtime)(Path(work, name), threads, int(streams))
    run(rows[:4])
    for _ in sys.stdin:
        started, logits = time.perf_counter(), run(rows)
        seconds = time.perf_counter() - started
        np.savez(Path(work, "logits.npz"), *logits)
        print(seconds, flush=True)
    return None


if __name__ == "__main__":
    main(*sys.argv[1:])
