"""Examples given as Python mappings."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from robustqa.data.records import Answer, QAExample
from robustqa.data.squad import FilledText
from robustqa.errors import InputError, describe


class _Row(BaseModel):
    question: FilledText
    context: FilledText
    answer: FilledText | None = None
    answer_start: int | None = None


def examples_from_rows(rows: Iterable[Mapping[str, Any]]) -> list[QAExample]:
    """Each example's id is its index."""
    examples = []
    for index, given in enumerate(rows):
        try:
            row = _Row.model_validate(given)
        except ValidationError as error:
            raise InputError(f"example {index}: {describe(error)}") from None
        answers = () if row.answer is None else (Answer.locate(row.answer, row.context, row.answer_start),)
        examples.append(QAExample(str(index), row.question, row.context, answers))
    return examples
