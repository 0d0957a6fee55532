"""Fitting a sheet's filled rows, and filling in the rest."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

from robustqa.api import for_model, job, load_model, resolve
from robustqa.api.predictors import Loaded, outputs_of
from robustqa.api.settings import AdaptSettings, Folder
from robustqa.data import Layout, Table, dataset_name, matches, require_writable, validated
from robustqa.data.files.predictions import TABLES
from robustqa.data.tables.columns import required_column
from robustqa.data.tables.filling import require_room
from robustqa.data.tables.table import is_blank
from robustqa.errors import InputError
from robustqa.tasks.classification.spec import CLASSIFICATION
from robustqa.tasks.fields.forecast import Forecast, forecast_text
from robustqa.tasks.fields.reading import likely_fields, read_sheet
from robustqa.tasks.fields.spec import FIELDS

if TYPE_CHECKING:
    from robustqa.reports.verdict import Verdict


class FillSettings(AdaptSettings):
    file: Folder | None = None
    """A text column, and a column for each field or a label. Rows with nothing filled in are the ones to fill."""
    output: Folder | None = None
    """Write to this .xlsx, .csv or .tsv file (default: NAME-filled.xlsx)."""
    task: Literal["fields", "classification"] = "fields"
    """What to fill in (default: fields, unless the sheet has only a label column)."""


@dataclass(frozen=True)
class Filling:
    """`label_next` gives the places of the rows most worth labelling, such as "row 7", best first."""

    path: Path
    rows: int
    unsure: int
    label_next: list[str]
    verdict: "Verdict | None"
    expected_f1: float | None = None

    def __str__(self) -> str:
        shaded = ", and shaded" if self.path.suffix.lower() == ".xlsx" else ""
        rows, cells = "row" if self.rows == 1 else "rows", "cell is" if self.unsure == 1 else "cells are"
        done = f"Filled in {self.rows} {rows} of {self.path}. {self.unsure} {cells} unsure{shaded}."
        if self.expected_f1 is not None:
            done += f" {forecast_text(self.expected_f1)}"
        return f"{self.verdict or ''}\n{done}\nMost worth labelling next: {', '.join(self.label_next)}.".lstrip()


@job()
def fill(file: str | os.PathLike[str] | None = None, **flags: Any) -> Filling:
    """Learn a sheet's fields, or its label, from the rows that are filled in, and fill in the rest."""
    if file is None:
        raise InputError("give the sheet to fill in: robustqa fill FILE")
    started, flags = time.monotonic(), {"file": file, **flags}
    settings = resolve(FillSettings, {"task": _task_of(flags), **flags})
    name = dataset_name(Path(file))
    output = settings.output or Path(f"{name}-filled.xlsx")
    if output.suffix.lower() not in TABLES:
        raise InputError(f"--output {output}: end the name in {' or '.join(TABLES)}")
    table = settings.spec.open(settings.file, settings)
    label = None if settings.spec is FIELDS else required_column(table, "label", settings)
    rows: Sequence[Any] = (
        _labels_to_fill(table, settings, label) if label else read_sheet(table, settings, "required", True)
    )
    examples, blank = ([each for each in rows if each.labelled is wanted] for wanted in (True, False))
    if not blank:
        raise table.error("every row has a value, so none is left to fill in; `robustqa finetune` saves a model")
    require_room(table, require_writable(output, "--output"))
    learner = load_model(settings)

    from robustqa.api.filling import Guess, guess_fields, write_sheet
    from robustqa.api.model import adapt

    _, verdict = adapt(learner, name, examples, for_model(settings, learner, examples), started)
    task = cast(Any, learner.task)
    outputs = outputs_of(Loaded(learner), blank, len(blank))
    forecast = None
    if label:
        found = ((each, task.predict(each, *own)) for each, own in outputs)
        guesses: Iterator[Guess] = (
            Guess(each.id, each.first, {label: own.text}, {label: own.score}) for each, own in found
        )
    else:
        forecast = Forecast(task.calibration)
        guesses = starmap(guess_fields, forecast.counting(task.predict_all(outputs)))
    columns = [label] if label else task.fields_of()
    tally = write_sheet(output, table, columns, (None if each.labelled else next(guesses) for each in rows))
    return Filling(output, tally.rows, tally.unsure, tally.label_next, verdict, forecast.f1 if forecast else None)


def _task_of(flags: Mapping[str, Any]) -> str:
    """Fields, unless the sheet has a label column and no other whose values are in the texts."""
    layout = validated({name: flags[name] for name in flags.keys() & Layout.model_fields}, Layout, "")
    if "task" in flags or layout.fields or layout.label_column:
        return flags.get("task") or (FIELDS if layout.fields else CLASSIFICATION).name
    table = FIELDS.open(Path(flags["file"]).expanduser(), layout)
    label = matches(table.columns, "label", layout)
    return (CLASSIFICATION if label and set(likely_fields(table, layout)) <= set(label) else FIELDS).name


def _labels_to_fill(table: Table, layout: Layout, label: str) -> list[Any]:
    """An example for each row. Only those with a label are checked as training rows."""
    texts, records = list(CLASSIFICATION.stream(table, layout, "ignored")), list(table.records())
    filled = [at for at, row in enumerate(records) if not (row.skipped or is_blank(row.cells.get(label)))]
    labelled = CLASSIFICATION.read(replace(table, records=lambda: (records[at] for at in filled)), layout, "required")
    found = dict(zip(filled, labelled, strict=True))
    return [found.get(at, text) for at, text in enumerate(texts)]
