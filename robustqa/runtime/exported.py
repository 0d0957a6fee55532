"""An exported folder, opened."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from tokenizers import Tokenizer

from .cells import filled_text, is_blank, is_missing
from .columns import usual_columns, usual_pair
from .fields.extracting import Extracting
from .labels import Labelling
from .network import Network
from .predicting import line_of, with_outputs
from .qa.answering import Answering
from .rows import RowsAndLogits

EXPORT_FORMAT, SETTINGS_FILE, MODEL_FILE = 1, "robustqa.json", "model.onnx"
_TASKS = {"qa": Answering, "fields": Extracting, "classification": Labelling}


class Exported:
    def __init__(self, folder: str | PathLike[str], **options: Any) -> None:
        """`options` beat those in the folder."""
        saved = json.loads(Path(folder, SETTINGS_FILE).read_text(encoding="utf-8"))
        if saved.get("format", EXPORT_FORMAT) > EXPORT_FORMAT:
            raise ValueError(f"export format {saved['format']} is newer than {EXPORT_FORMAT}; upgrade robustqa")
        tokenizer = Tokenizer.from_file(str(Path(folder, "tokenizer.json")))
        self.task: Any = _TASKS[saved["task"]](tokenizer, saved | options)
        self.network = Network(Path(folder, MODEL_FILE), saved.get("pad_id", 0))

    def outputs(self, examples: Sequence[Any]) -> Iterator[RowsAndLogits]:
        windows = list(self.task.cut(examples))
        logits = self.network(list(chain(*windows)))
        return ((rows, list(islice(logits, len(rows)))) for rows in windows)

    def predict(self, rows: Iterable[Mapping[str, Any]], top_k: int = 1) -> Iterator[dict[str, Any]]:
        """What `robustqa predict` prints for each row."""
        examples = (example_of(self.task.name, row, index) for index, row in enumerate(rows))
        return (line_of(self.task, example, output, top_k) for example, output in with_outputs(self, examples))


def example_of(task: str, row: Any, index: int) -> Any:
    """From a row whose cells have their usual names. A fault is a `ValueError`."""
    if not isinstance(row, Mapping):
        raise ValueError(f"expected named fields, not a {type(row).__name__}")

    def text(role: str, needed: bool = True) -> str | None:
        names = usual_columns(list(row), role)
        if len(names) > 1:
            raise ValueError(f"the {role} could be in {' or '.join(map(repr, names))}")
        if needed and not names:
            raise ValueError(f"no {role}; the row has {', '.join(map(repr, row)) or 'nothing'}")
        return filled_text(row[names[0]], role) if needed or (names and not is_blank(row[names[0]])) else None

    key = text("id", False) or str(index)
    if task == "qa":
        return SimpleNamespace(id=key, question=text("question"), context=text("context"), answers=())
    if task == "fields":
        return SimpleNamespace(id=key, text=text("text"), domain="")
    if pair := usual_pair(list(row)):
        second = None if is_missing(row[pair[1]]) else filled_text(row[pair[1]], pair[1])
        return SimpleNamespace(id=key, first=filled_text(row[pair[0]], pair[0]), second=second)
    return SimpleNamespace(id=key, first=text("text"), second=None)
