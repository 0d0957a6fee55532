"""The public class for questions over many files."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import PositiveInt

from robustqa.api import resolve
from robustqa.api.predictors import open_predictor, require_model
from robustqa.api.settings import InferenceSettings
from robustqa.data import Span
from robustqa.data.formats.documents import files_in, read_documents
from robustqa.errors import InputError, missing_extra
from robustqa.runtime.cells import filled_text
from robustqa.runtime.qa.decoding import no_answer_lead
from robustqa.runtime.qa.traits import words
from robustqa.tasks.qa.examples import QAExample
from robustqa.tasks.qa.searching import Index, Passage

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
MATCH_WEIGHT, NOT_FOUND_LEAD, _TEMPERATURE = 20.0, 10.0, 3.0


class DocumentsSettings(InferenceSettings):
    passages: PositiveInt = 6
    """How many of the best passages are read."""

    stages = ("predict",)


@dataclass(frozen=True)
class Found:
    """`context[start:end] == answer`. `page` counts a PDF's pages from 1. Scores compare across passages."""

    answer: str
    score: float
    file: str
    page: int | None
    context: str
    start: int
    end: int


class Reading(NamedTuple):
    """`match` is the passage's share of the best BM25 score, and `lead` by how much no answer beats its best span."""

    passage: Passage
    match: float
    lead: float
    spans: list[Span]


class Documents:
    """Text, Markdown, HTML, PDF and Word files, indexed once for many questions. `settings` are flags of `ask`."""

    def __init__(self, paths: Paths, **settings: Any) -> None:
        self._settings = resolve(DocumentsSettings, {"task": "qa", **settings})
        if self._settings.task != "qa":
            raise InputError(f"--task {self._settings.task}: only a reader can be asked")
        if missing := missing_extra("bm25s", "Stemmer"):
            raise InputError(missing)
        require_model(self._settings)
        given = [Path(own).expanduser() for own in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
        files = dict.fromkeys(file for path in given for file in files_in(path))
        self._index = Index(read_documents(files, self._settings.encoding, ", ".join(map(str, given)) or "paths"))
        self._predictor = open_predictor(self._settings)
        own, self._predictor.task.abstain_threshold = self._predictor.task.abstain_threshold, None
        self._threshold = NOT_FOUND_LEAD if own is None else own

    def ask(self, question: str, top_k: int = 1) -> list[Found]:
        """Up to `top_k` distinct answers, best first. None at all means "not found"."""
        if top_k < 1:
            raise InputError(f"top_k is {top_k}; it must be at least 1")
        return ranked(self.read(question, top_k), MATCH_WEIGHT, self._threshold)[:top_k]

    def read(self, question: str, top_k: int = 1) -> list[Reading]:
        """What the reader makes of each of the best passages."""
        task, best = (
            self._predictor.task,
            self._index.best(question := checked_question(question), self._settings.passages),
        )
        examples = [QAExample("", question, passage.text) for passage, _ in best]
        task.review(examples[:1])
        readings = []
        for own, example, (rows, logits) in zip(
            best, examples, self._predictor.outputs(examples) if best else (), strict=True
        ):
            lead = no_answer_lead(example.context, rows, list(map(np.asarray, logits)), task.max_answer_tokens)
            readings.append(Reading(*own, lead, task.answers(example, rows, logits, top_k)))
        return readings


def checked_question(question: Any) -> str:
    try:
        return filled_text(question, "question")
    except ValueError as error:
        raise InputError(str(error)) from None


def ranked(readings: Sequence[Reading], match_weight: float, threshold: float) -> list[Found]:
    """A passage's odds against "not found" come from its lead and its match. Its spans share them."""
    values = [(threshold - own.lead + match_weight * (own.match - 1)) / _TEMPERATURE for own in readings]
    total, found = np.logaddexp.reduce([0, *values]), list[Found]()
    for (passage, _, _, spans), value in zip(readings, values, strict=True):
        share, place = math.exp(value - total), (str(passage.path), passage.page, passage.text)
        found += [Found(own.text, share * own.score, *place, own.start, own.end) for own in spans if value > 0]
    distinct: dict[str, Found] = {}
    for each in sorted(found, key=lambda each: -each.score):
        distinct.setdefault(" ".join(words(each.answer)), each)
    return list(distinct.values())
