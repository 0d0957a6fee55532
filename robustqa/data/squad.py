"""SQuAD JSON, the form in which the RobustQA course ships its data."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, NotRequired

from pydantic import AfterValidator, Field
from typing_extensions import TypedDict

from robustqa.data.json_files import read_json, validated, write_json
from robustqa.data.limits import MAX_TEXT_CHARACTERS
from robustqa.data.records import Answer, QAExample
from robustqa.errors import InputError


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


def read_squad(path: Path) -> list[QAExample]:
    examples = [
        QAExample(
            question["id"],
            question["question"],
            paragraph["context"],
            tuple(
                Answer.locate(answer["text"], paragraph["context"], answer.get("answer_start"))
                for answer in question.get("answers", [])
            ),
            question.get("is_impossible", False) and not question.get("answers"),
        )
        for article in read_json(path, _File)["data"]
        for paragraph in article["paragraphs"]
        for question in paragraph["qas"]
    ]
    if not examples:
        raise InputError(f"{path}: the file holds no questions")
    return examples


def squad_rows(source: str, content: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each question as a flat row, with its place."""
    for article in validated(content, _File, source)["data"]:
        for paragraph in article["paragraphs"]:
            for question in paragraph["qas"]:
                answers = question.get("answers") or None  # only `is_impossible` says that there is none to find
                yield f"id {question['id']!r}", {**question, "context": paragraph["context"], "answers": answers}


def write_squad(path: Path, examples: Iterable[QAExample]) -> None:
    """An answer that is not in its passage gets the offset -1."""
    questions: dict[str, list[dict[str, Any]]] = {}
    for example in examples:
        answers = [
            {"text": answer.text, "answer_start": -1 if answer.start is None else answer.start}
            for answer in example.answers
        ]
        questions.setdefault(example.context, []).append(
            {"id": example.id, "question": example.question, "answers": answers}
            | ({"is_impossible": True} if example.impossible else {})
        )
    articles = [
        {"title": context[:50], "paragraphs": [{"context": context, "qas": qas}]} for context, qas in questions.items()
    ]
    write_json(path, {"data": articles}, indent=None)
