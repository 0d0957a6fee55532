"""An exported network, in ONNX Runtime."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .rows import Floats, micro_batches

TOKEN_INPUTS, WORD_INPUTS = ("input_ids", "attention_mask", "token_type_ids"), ("word_pieces", "word_traits")
_TOKENS_PER_PASS, _PADDING_SHARE = 384, 0.1


def padded(rows: Sequence[Any], pad_id: int) -> dict[str, NDArray[Any]]:
    """The network's inputs, each [rows, longest, ...]. Rows of words give theirs too."""

    def stack(parts: Sequence[NDArray[Any]], kind: Any = np.int64, value: int = 0) -> NDArray[Any]:
        whole = np.full((len(parts), max(1, *map(len, parts)), *parts[0].shape[1:]), value, kind)
        for place, part in zip(whole, parts, strict=True):
            place[: len(part)] = part
        return whole

    found = [stack([row.input_ids for row in rows], value=pad_id), stack([np.ones(len(row)) for row in rows])]
    found.append(stack([row.type_ids for row in rows]))
    if hasattr(rows[0], "pieces"):
        found += stack([row.pieces for row in rows]), stack([row.traits for row in rows], np.float32)
    return dict(zip(TOKEN_INPUTS + WORD_INPUTS, found, strict=False))


def unpadded(row: Any, output: Floats) -> Floats:
    """One row's part of a pass's output: [outputs], or [tokens or words, outputs]."""
    return output if output.ndim == 1 else output[: len(getattr(row, "pieces", row))]


def cores() -> int:
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdigit() and int(asked):
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Network:
    def __init__(self, model: Path | bytes, pad_id: int) -> None:
        self._model, self._pad_id, self._sessions = model, pad_id, dict[int, Any]()
        self._workers, self._pending, self._starting = cache(_workers), set[Future[Floats]](), Lock()
        self._names = [each.name for each in self._session(cores()).get_inputs()]

    def __call__(self, rows: Sequence[Any]) -> Iterator[Floats]:
        """Each row's output, in order. Passes run ahead of the caller, and threads may call at once.

        If there are enough passes, with those of other callers, each takes a core. Else each takes all in turn.
        """
        passes = sorted(micro_batches([len(row) for row in rows], _fits), key=min)
        places = {row: (number, at) for number, own in enumerate(passes) for at, row in enumerate(own)}
        streams = cores() if len(passes) + len(self._pending) >= cores() else 1
        with self._starting:
            session, workers = self._session(cores() // streams), self._workers(streams, os.getpid())
        found = [workers.submit(self._run, session, [rows[at] for at in own]) for own in passes]
        self._pending.update(found)
        for each in found:
            each.add_done_callback(self._pending.discard)
        try:
            for index, row in enumerate(rows):
                number, at = places[index]
                yield unpadded(row, found[number].result()[at])
        finally:
            for each in found:
                each.cancel()

    def _run(self, session: Any, rows: Sequence[Any]) -> Floats:
        inputs = padded(rows, self._pad_id)
        return session.run(None, {name: inputs[name] for name in self._names})[0]

    def _session(self, threads: int) -> Any:
        import onnxruntime

        if threads not in self._sessions:
            options, slower = onnxruntime.SessionOptions(), {"SkipLayerNormFusion"}
            options.intra_op_num_threads, options.enable_mem_pattern = threads, False
            options.add_session_config_entry("session.force_spinning_stop", "1")
            self._sessions[threads] = onnxruntime.InferenceSession(
                self._model, options, ["CPUExecutionProvider"], disabled_optimizers=slower
            )
        return self._sessions[threads]


def _workers(count: int, process: int) -> ThreadPoolExecutor:
    """Kept for each `process`, since a fork has none of its parent's threads."""
    return ThreadPoolExecutor(count, f"robustqa-{process}")


def _fits(lengths: list[int]) -> bool:
    """A pass is small enough to stay in the processor's cache, and has little padding."""
    size = len(lengths) * max(lengths)
    return size <= _TOKENS_PER_PASS and size - sum(lengths) <= _PADDING_SHARE * _TOKENS_PER_PASS
