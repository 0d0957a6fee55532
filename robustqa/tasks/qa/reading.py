"""Questions, passages and answers from any table."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from robustqa.data import SPANS, accepted, structured
from robustqa.data.tables.cells import convert, example_id, filled_text, native, no_examples
from robustqa.data.tables.columns import matches, optional_column, required_column
from robustqa.data.tables.layout import Layout
from robustqa.data.tables.table import Record, Table, is_blank
from robustqa.tasks.qa.examples import Answer, QAExample
from robustqa.tasks.spec import Labels

log = logging.getLogger(__name__)

Given = tuple[str, int | None, int | None]  # an answer's text, and where it is said to start and end


def holds_questions(columns: Sequence[str], layout: Layout) -> bool:
    """Questions with answers that lack their passages count too: they are no texts to classify."""
    answered = any(name.lower() in ("answer", "answers", "answer_text") for name in columns)
    asked = matches(columns, "question", layout) or {"qas", SPANS} & set(columns)
    return bool(asked and (answered or matches(columns, "context", layout)))


def read_questions(table: Table, layout: Layout, labels: Labels) -> list[QAExample]:
    """Where labels are required, rows that cannot be trained on are listed in a warning. Else they are an error."""
    examples = list(questions_in(table, layout, labels, skip_faults=labels == "required"))
    answered = any(example.answers for example in examples)
    if labels != "required":  # with no answer at all it is a test file, with its answers withheld
        return examples if answered or layout.blank_is_no_answer else [replace(e, impossible=False) for e in examples]
    if not answered:
        raise table.error("no question has an answer that is in its passage, so there are none to adapt to")
    return examples


def questions_in(
    table: Table, layout: Layout, labels: Labels = "optional", skip_faults: bool = False
) -> Iterator[QAExample]:
    if not table.columns:
        return no_examples(table)
    question, context = (required_column(table, role, layout) for role in ("question", "context"))
    id_column = optional_column(table, "id", layout) if table.source else None
    relation = next((name for name in table.columns if name.lower() in ("relation", "field")), None)
    answer = start = impossible = None
    if labels != "ignored":
        answer = (required_column if labels == "required" else optional_column)(table, "answer", layout)
        start, impossible = (optional_column(table, role, layout) for role in ("start", "impossible"))

    def to_example(record: Record, index: int) -> QAExample:
        cells: Mapping[Any, Any] = record.cells
        asked, passage = filled_text(cells.get(question), "question"), filled_text(cells.get(context), "context")
        given = _given_answers(cells.get(answer), cells.get(start), answer, passage)
        answers = _located(given or [], passage)
        said = given == [] or str(cells.get(impossible)).strip().lower() in ("true", "1", "1.0", "yes")
        no_answer = not answers and (said or (layout.blank_is_no_answer and answer is not None))
        kind = "" if is_blank(cells.get(relation)) else str(cells[relation]).strip()
        example = QAExample(example_id(record, id_column, index), asked, passage, answers, no_answer, kind)
        if labels == "required" and not example.labelled:
            raise ValueError("the answer is empty (if the passage holds none, pass --blank-is-no-answer)")
        if labels == "required" and not example.teachable:
            raise ValueError("the answer is not in the passage")
        return example

    return convert(table, table.records() if labels == "ignored" else accepted(table), to_example, skip_faults)


def _given_answers(cell: Any, start: Any, column: str | None, passage: str) -> list[Given] | None:
    """None for an empty cell, and an empty list where the cell itself is a list of no answers."""
    if not isinstance(cell, str) or str(column).lower().startswith("answers") or cell.strip() not in passage:
        cell = structured(cell)  # else it is a piece of the passage that only looks like a list
    if isinstance(cell, Mapping):
        if "text" not in cell:
            raise ValueError("answer: expected a 'text' field")
        cell, start = native(cell["text"]), cell.get("answer_start", cell.get("start"))
    if is_blank(cell):
        return None
    if column == SPANS and isinstance(cell, list):  # beside spans that are marked as answers, others are not
        cell = [span for span in cell if "answer" in str(span["label"]).lower()] or cell
    given = []
    for each, offset in zip_longest(
        *(value if isinstance(value, list) else [value] for value in (cell, structured(start)))
    ):
        each = each if isinstance(each, Mapping) else {"text": each, "answer_start": offset}
        text, first, end = each.get("text"), _offset(each.get("answer_start")), _offset(each.get("answer_end"))
        if text is None and first is not None and end is not None:
            if not 0 <= first < end <= len(passage):
                raise ValueError("answer: its offsets are not in the passage")
            text = passage[first:end]
        if not is_blank(text):
            given.append((filled_text(text, "answer"), first, end))
    return given


def _offset(cell: Any) -> int | None:
    try:
        return None if is_blank(cell) else int(float(cell))
    except (ValueError, TypeError, OverflowError):
        raise ValueError("answer_start: expected a whole number") from None


def _located(given: Sequence[Given], passage: str) -> tuple[Answer, ...]:
    """A match inside a word counts only where the offset says so, or where no answer has a better place."""
    answers: list[tuple[Answer, bool]] = []
    for text, start, end in given:
        answer = Answer.locate(text, passage, start)
        doubtful = answer.start is None or (answer.inside_word(passage) and (start is None or answer.mended))
        if doubtful and end is not None and passage[start:end].strip():
            answer, doubtful = Answer.locate(passage[start:end], passage, start), False  # as MRQA's "U.S." for "US"
        if start is not None or all(answer.text != other.text for other, _ in answers):
            answers.append((answer, doubtful))
    sure = not all(doubtful for _, doubtful in answers)
    return tuple(Answer(answer.text, None) if doubtful and sure else answer for answer, doubtful in answers)
