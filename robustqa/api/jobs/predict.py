"""Predictions for a file, standard input or one example."""

import logging
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TextIO

from pydantic import NonNegativeInt, PositiveInt

from robustqa.api import job, load_model, resolve
from robustqa.api.predictors import Loaded, open_predictor, outputs_of, require_model
from robustqa.api.settings import AdaptSettings, Folder, InferenceSettings
from robustqa.data import (
    PREDICTION_FORMATS,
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
from robustqa.data.files.predictions import TABLES, write_json_lines, write_predictions
from robustqa.data.tables.filling import require_room
from robustqa.errors import InputError
from robustqa.runtime.predicting import chunks, line_of
from robustqa.tasks.fields.forecast import Forecast, forecast_text
from robustqa.tasks.fields.spec import FIELDS

if TYPE_CHECKING:
    from robustqa.meta.learner import Learner

log = logging.getLogger(__name__)
Lines = list[dict[str, Any]]


class PredictSettings(InferenceSettings):
    file: Folder | None = None
    """Examples in any supported format, or a folder of documents (default, or -: standard input)."""
    question: str | None = None
    """One question, in place of a file, or for each document of a folder."""
    context: str | None = None
    """Its passage, or that of every question in the FILE."""
    context_file: Folder | None = None
    """A text file that is that passage."""
    text: str | None = None
    """One text to classify or to fill fields from, in place of a file."""
    pair: str | None = None
    """Its second text."""
    top_k: PositiveInt = 1
    """Over 1, each line also lists this many candidates, best first."""
    why: NonNegativeInt = 0
    """For a classifier: add whether each text is in scope, and the ids of this many training rows most like it."""
    dataset: str | None = None
    """Use this dataset's head, in a model trained in multi mode."""
    output: Folder | None = None
    """Write to this .csv, .tsv, .xlsx, .json or .jsonl file."""

    stages = ("predict",)


@job()
def predict(file: str | os.PathLike[str] | None = None, *, stream: TextIO | None = None, **flags: Any) -> Lines:
    """Answer, classify or fill in a file, standard input or one example.

    Gives a mapping for each example, unless they go to the file `output`, or to `stream` as JSON Lines.
    """
    settings = resolve(PredictSettings, {"file": file, **flags})
    if settings.output:
        require_format(settings.output, "--output", PREDICTION_FORMATS)
    passage = _passage(settings)
    if settings.question is not None and passage is None and settings.file and settings.file.is_dir():
        return _predict(
            settings, _with_cell(settings.spec.open(settings.file, settings), "question", settings.question), stream
        )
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
    return _with_cell(table, settings.context_column or "context", passage)


def _with_cell(table: Table, name: str, text: str) -> Table:
    def rows() -> Iterator[Record]:
        return (replace(row, cells={**row.cells, name: text}) for row in table.records())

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
    require_model(settings)
    output = settings.output and require_writable(settings.output, "--output")
    sheet = output if output and settings.spec is FIELDS and output.suffix.lower() in TABLES else None
    if sheet:
        require_room(table, sheet)
    if settings.why and settings.task != "classification":
        raise InputError(f"--why: not for the task {settings.task}")
    predictor = Loaded(_from_names(settings)) if settings.classes else open_predictor(settings, settings.dataset)
    task: Any = predictor.task
    task.review(settings.spec.stream(table, settings, "ignored"))
    outputs = outputs_of(predictor, settings.spec.stream(table, settings, "ignored"), count)
    if sheet:
        from robustqa.api.filling import guess_fields, write_sheet

        forecast = Forecast(task.calibration)
        write_sheet(sheet, table, task.fields_of(), starmap(guess_fields, forecast.counting(task.predict_all(outputs))))
        if forecast.f1 is not None:
            log.info(forecast_text(forecast.f1))
        return []

    def lines() -> Iterator[dict[str, Any]]:
        reasons = _reasons(predictor, settings.spec.stream(table, settings, "ignored"), settings.why)
        for example, own in outputs:
            yield line_of(task, example, own, settings.top_k, **(next(reasons) if settings.why else {}))

    if output:
        write_predictions(output, lines())
    elif stream:
        write_json_lines(stream, lines())
    return [] if output or stream else list(lines())


def _from_names(settings: PredictSettings) -> "Learner":
    from robustqa.api.solving import solve

    adapting = resolve(
        AdaptSettings, {name: settings.given[name] for name in settings.given.keys() & AdaptSettings.model_fields}
    )
    solve(learner := load_model(adapting), "", [], adapting)
    return learner


def _reasons(loaded: Any, examples: Iterable[Any], count: int) -> Iterator[dict[str, Any]]:
    from robustqa.tasks.classification.memory import in_scope_scores, nearest
    from robustqa.tasks.classification.solving import recalled

    for known in (recalled(loaded.learner, chunk) for chunk in chunks(examples)):
        for score, rows in zip(in_scope_scores(*known).tolist(), nearest(*known, count), strict=True):
            in_scope = score >= known[0].in_scope_threshold
            yield {"in_scope": in_scope, "in_scope_score": score, "nearest": [row.id for row in rows]}
