"""Fitting a sheet's filled rows, and filling in the rest."""

import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

from robustqa.api import for_model, job, load_model, resolve
from robustqa.api.jobs.predict import outputs_of
from robustqa.api.settings import AdaptSettings, Folder
from robustqa.data import dataset_name, require_writable
from robustqa.data.files.predictions import TABLES
from robustqa.data.tables.filling import require_room
from robustqa.errors import InputError
from robustqa.tasks.fields.reading import read_sheet

if TYPE_CHECKING:
    from robustqa.reports.verdict import Verdict


class FillSettings(AdaptSettings):
    file: Folder | None = None
    """A text column, and a column for each field. Rows with no field filled in are the ones to fill."""
    output: Folder | None = None
    """Write to this .xlsx, .csv or .tsv file (default: NAME-filled.xlsx)."""
    task: Literal["fields"] = "fields"
    """The kind of task."""


@dataclass(frozen=True)
class Filling:
    """`label_next` gives the places of the rows most worth labelling, such as "row 7", best first."""

    path: Path
    rows: int
    unsure: int
    label_next: list[str]
    verdict: "Verdict | None"

    def __str__(self) -> str:
        shaded = ", and shaded" if self.path.suffix.lower() == ".xlsx" else ""
        done = f"Filled in {self.rows} rows of {self.path}. {self.unsure} cells are unsure{shaded}."
        return f"{self.verdict or ''}\n{done}\nMost worth labelling next: {', '.join(self.label_next)}.".lstrip()


@job()
def fill(file: str | os.PathLike[str] | None = None, **flags: Any) -> Filling:
    """Learn a sheet's fields from the rows that are filled in, and fill in the rest."""
    started, settings = time.monotonic(), resolve(FillSettings, {"task": "fields", "file": file, **flags})
    if settings.file is None:
        raise InputError("give the sheet to fill in: robustqa fill FILE")
    output = settings.output or Path(f"{dataset_name(settings.file)}-filled.xlsx")
    if output.suffix.lower() not in TABLES:
        raise InputError(f"--output {output}: end the name in {' or '.join(TABLES)}")
    table = settings.spec.open(settings.file, settings)
    rows = read_sheet(table, settings, "required", to_fill=True)
    examples, blank = ([each for each in rows if each.labelled is wanted] for wanted in (True, False))
    if not blank:
        raise table.error("every row has a value, so none is left to fill in; `robustqa finetune` saves a model")
    require_room(table, require_writable(output, "--output"))
    learner = load_model(settings)

    from robustqa.api.filling import write_sheet
    from robustqa.api.model import adapt

    _, verdict = adapt(learner, dataset_name(settings.file), examples, for_model(settings, learner, examples), started)
    task = cast(Any, learner.task)
    filled = ((example, task.predict(example, *own)) for example, own in outputs_of(learner, blank, len(blank)))
    found = (None if each.labelled else next(filled) for each in rows)
    tally = write_sheet(output, table, task.fields_of(), found)
    return Filling(output, tally.rows, tally.unsure, tally.label_next, verdict)
