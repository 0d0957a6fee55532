"""SQuAD JSON, the form in which the RobustQA course ships its data."""

from collections.abc import Iterator
from typing import Annotated, Any, NotRequired

from pydantic import AfterValidator, Field
from typing_extensions import TypedDict

from robustqa.data.files.json_files import validated
from robustqa.data.files.limits import MAX_TEXT_CHARACTERS


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("the text is empty or blank")
    if len(text) > MAX_TEXT_CHARACTERS:
        raise ValueError(f"the text is over the limit of {MAX_TEXT_CHARACTERS:,} characters")
    return text


# A length constraint also makes pydantic refuse lone surrogates, which crash the tokenizer.
Text = Annotated[str, Field(coerce_numbers_to_str=True, min_length=0)]
FilledText = Annotated[Text, AfterValidator(_not_blank)]


class _Answer(TypedDict):
    text: Text
    answer_start: NotRequired[int | None]


class _Question(TypedDict):
    id: FilledText
    question: FilledText
    answers: NotRequired[list[_Answer]]
    is_impossible: NotRequired[bool]


class _Paragraph(TypedDict):
    context: FilledText
    qas: list[_Question]


class _Article(TypedDict):
    paragraphs: list[_Paragraph]


class _File(TypedDict):
    data: list[_Article]


def squad_rows(source: str, content: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each question as a flat row, with its place."""
    for article in validated(content, _File, source)["data"]:
        for paragraph in article["paragraphs"]:
            for question in paragraph["qas"]:
                answers = question.get("answers") or None  # only `is_impossible` says that there is none to find
                yield f"id {question['id']!r}", {**question, "context": paragraph["context"], "answers": answers}
