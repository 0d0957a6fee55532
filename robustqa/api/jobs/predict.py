"""Predictions for a file, standard input or one example."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from pydantic import PositiveInt
from tqdm import tqdm

from robustqa.api import job, load_trained, resolve
from robustqa.api.settings import Folder, InferenceSettings
from robustqa.data import (
    PREDICTION_FORMATS,
    Example,
    Record,
    Table,
    TextFile,
    matches,
    note_inputs,
    open_table,
    require_format,
    require_size,
    require_writable,
    table_of_mappings,
)
from robustqa.data.files.predictions import write_json_lines, write_predictions
from robustqa.errors import InputError
from robustqa.training.models.source import locate_model

_EXAMPLES_AT_ONCE, _CHARACTERS_AT_ONCE = 256, 2_000_000
Lines = list[dict[str, Any]]


class PredictSettings(InferenceSettings):
    file: Folder | None = None
    """Examples in any supported format (default, or -: standard input)."""
    question: str | None = None
    """One question, in place of a file."""
    context: str | None = None
    """Its passage, or that of every question in the FILE."""
    context_file: Folder | None = None
    """A text file that is that passage."""
    text: str | None = None
    """One text to classify, in place of a file."""
    pair: str | None = None
    """Its second text."""
    top_k: PositiveInt = 1
    """Over 1, each line also lists this many candidates, best first."""
    dataset: str | None = None
    """Use this dataset's head, in a model trained in multi mode."""
    output: Folder | None = None
    """Write to this .csv, .tsv, .xlsx, .json or .jsonl file."""

    stages = ("predict",)


@job()
def predict(file: str | os.PathLike[str] | None = None, *, stream: TextIO | None = None, **flags: Any) -> Lines:
    """Answer or classify a file, standard input or one example.

    Gives a mapping for each example, unless they go to the file `output`, or to `stream` as JSON Lines.
    """
    settings = resolve(PredictSettings, {"file": file, **flags})
    if settings.output:
        require_format(settings.output, "--output", PREDICTION_FORMATS)
    passage = _passage(settings)
    if any(each is not None for each in (settings.question, settings.text, settings.pair)) or (passage and not file):
        return _predict(settings, _one_example(settings, passage), stream)
    if settings.file and settings.file != Path("-"):
        if not settings.file.is_fifo():
            return _predict(settings, _open(settings.file, settings, passage), stream)
        with settings.file.open("rb") as pipe:
            return _predict_pipe(pipe, str(settings.file), flags, stream)
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("give a FILE, standard input, --question with --context, or --text")
    with suppress(OSError):  # one that is held in memory has no descriptor
        note_inputs(sys.stdin.fileno())
    return _predict_pipe(sys.stdin.buffer, "standard input", flags, stream)


def _passage(settings: PredictSettings) -> str | None:
    if settings.context is not None and settings.context_file:
        raise InputError("give --context or --context-file, not both")
    return (
        TextFile.open(settings.context_file, False, settings.encoding).read()
        if settings.context_file
        else settings.context
    )


def _one_example(settings: PredictSettings, passage: str | None) -> Table:
    if settings.file:
        raise InputError(f"{settings.file}: give a FILE or one example, not both")
    cells = {"question": settings.question, "context": passage}
    if settings.text is not None or settings.pair is not None:
        cells = {"text": settings.text, "text_pair": settings.pair}
    return table_of_mappings("", lambda: [("the command line", cells)])


def _open(path: Path, settings: PredictSettings, passage: str | None) -> Table:
    if passage is None:
        return settings.spec.open(path, settings)
    table = open_table(path, settings, lambda names: bool(matches(names, "question", settings)))
    if own := matches(table.columns, "context", settings):
        raise table.error(f"its column {own[0]!r} holds passages; give that or one passage for all, not both")
    name = settings.context_column or "context"

    def rows() -> Iterator[Record]:
        return (replace(row, cells={**row.cells, name: passage}) for row in table.records())

    return replace(table, columns=[*table.columns, name], records=rows)


def _predict_pipe(pipe: BinaryIO, name: str, flags: Mapping[str, Any], stream: TextIO | None) -> Lines:
    """The input is read twice, to check it and to predict, so it waits in a file."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "input")
        try:
            with path.open("wb") as file:
                while block := pipe.read(2**20):
                    require_size(path, file.tell() + file.write(block))
            return predict(path, stream=stream, **flags) if path.stat().st_size else []
        except InputError as error:
            raise InputError(str(error).replace(str(path), name)) from None


def _predict(settings: PredictSettings, table: Table, stream: TextIO | None) -> Lines:
    count = sum(1 for _ in settings.spec.stream(table, settings, "ignored"))
    locate_model(settings.model, settings.task)  # its files are inputs too
    if settings.output:
        require_writable(settings.output, "--output")
    learner = load_trained(settings, settings.dataset)

    from robustqa.meta.inference import logits_by_example

    learner.task.review(settings.spec.stream(table, settings, "ignored"))

    def lines() -> Iterator[dict[str, Any]]:
        for examples in _chunks(settings.spec.stream(table, settings, "ignored")):
            outputs = logits_by_example(learner, learner.task.features(examples), settings.dataset)
            for example, output in zip(examples, outputs, strict=True):
                candidates = learner.task.candidates(example, output, settings.top_k)
                yield {"id": example.id, **candidates[0]} | ({"candidates": candidates} if settings.top_k > 1 else {})

    counted = iter(tqdm(lines(), total=count, desc="predicting", unit="example", leave=False, delay=2, disable=None))
    if settings.output:
        write_predictions(settings.output, counted)
    elif stream:
        write_json_lines(stream, counted)
    return list(counted)


def _chunks(examples: Iterable[Example]) -> Iterator[list[Example]]:
    chunk, size = [], 0
    for example in examples:
        chunk.append(example)
        size += len(getattr(example, "context", ""))
        if len(chunk) == _EXAMPLES_AT_ONCE or size > _CHARACTERS_AT_ONCE:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
