"""Windows as `Features`: in memory, or in a memory-mapped Arrow cache keyed by content."""

import hashlib
import json
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from filelock import FileLock
from tqdm import tqdm

from robustqa.data import checksum, staged
from robustqa.encoder.batching import Ints
from robustqa.meta.features import NO_CLASS, Features
from robustqa.runtime.qa.windows import NO_ANSWER, Window, Windower
from robustqa.tasks.qa.examples import QAExample

log = logging.getLogger(__name__)

_CACHE_VERSION = 2  # raise when the same text would give other windows
_EXAMPLES_AT_ONCE = 1000
_LISTS = ("input_ids", "type_ids", "offsets", "other_answers")
_NUMBERS = ("passage_at", "first_token", "start", "end")


def features_in_memory(windower: Windower, examples: Sequence[QAExample]) -> Features[Window]:
    cut = list(windower.cut(examples))
    windows = [window for windows in cut for window in windows]
    owners = np.repeat(np.arange(len(cut)), [len(windows) for windows in cut])
    return _features(windows.__getitem__, examples, owners, np.array([window.start for window in windows]))


def cached_features(windower: Windower, examples: Sequence[QAExample], refresh: bool) -> Features[Window]:
    from datasets import Dataset  # slow to import, and the Reader never needs it

    path = cache_folder() / f"{_content_key(windower, examples)}.arrow"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):  # one run builds it, and the others wait
        stamp = path.with_suffix(".sha256")  # a flipped byte would otherwise pass for another token
        damaged = path.exists() and not (stamp.exists() and stamp.read_bytes() == checksum(path).encode())
        if damaged:
            log.warning("Rebuilding the damaged feature cache %s", path)
        if refresh or damaged or not path.exists():
            _write(path, windower, examples)
        table = Dataset.from_file(str(path)).data

    def fetch(index: int) -> Window:
        row = table.fast_slice(index, 1)
        ids, types, offsets, others = (row.column(name)[0].values.to_numpy() for name in _LISTS)
        passage_at, first_token, start, end = (row.column(name)[0].as_py() for name in _NUMBERS)
        return Window(ids, types, offsets.reshape(-1, 2), passage_at, first_token, start, end, others.reshape(-1, 2))

    return _features(fetch, examples, table.column("owner").to_numpy(), table.column("start").to_numpy())


def cache_folder() -> Path:
    shared = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("ROBUSTQA_CACHE") or Path(shared, "robustqa")) / "features"


def _features(fetch: Any, examples: Sequence[QAExample], owners: Ints, starts: Ints) -> Features[Window]:
    groups = np.array([example.group for example in examples], dtype=np.int64)
    negatives = [index for index, example in enumerate(examples) if example.impossible]
    return Features(fetch, owners, groups[owners], np.where(starts == NO_ANSWER, NO_CLASS, 0), negatives=negatives)


def _content_key(windower: Windower, examples: Sequence[QAExample]) -> str:
    digest = hashlib.sha256(json.dumps([_CACHE_VERSION, windower.max_length, windower.stride]).encode())
    digest.update(windower.tokenizer.to_str().encode())
    for example in examples:
        answers = [answer.spans for answer in example.answers]
        digest.update(json.dumps([example.question, example.context, answers]).encode())
    return digest.hexdigest()


def _write(path: Path, windower: Windower, examples: Sequence[QAExample]) -> None:
    fields = [(name, pa.list_(pa.int32())) for name in _LISTS] + [(name, pa.int32()) for name in (*_NUMBERS, "owner")]
    schema = pa.schema(fields)
    with staged(path) as new:
        with pa.ipc.new_stream(str(new), schema) as writer:
            for columns in _column_batches(windower, examples):
                writer.write_batch(pa.record_batch(columns, schema))
        path.with_suffix(".sha256").write_text(stamp := checksum(new))
        if path.exists() and checksum(path) == stamp:
            new.unlink()  # a run may have the old one mapped, which on Windows blocks its replacement


def _column_batches(windower: Windower, examples: Sequence[QAExample]) -> Iterator[dict[str, list[Any]]]:
    for first in tqdm(range(0, len(examples), _EXAMPLES_AT_ONCE), desc="tokenising", leave=False, delay=1):
        cut = windower.cut(examples[first : first + _EXAMPLES_AT_ONCE])
        owned = [(owner, window) for owner, windows in enumerate(cut, first) for window in windows]
        columns = {name: [getattr(window, name).ravel() for _, window in owned] for name in _LISTS}
        columns |= {name: [getattr(window, name) for _, window in owned] for name in _NUMBERS}
        yield columns | {"owner": [owner for owner, _ in owned]}
