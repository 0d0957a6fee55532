"""MRQA 2019's gzipped JSON Lines."""

from collections.abc import Iterator
from typing import Any

from robustqa.data.tables.table import Record, Table
from robustqa.tasks.qa.examples import Answer


def flatten_mrqa(passages: Table) -> Table:
    """A row for each question, from a line for each passage."""

    def records() -> Iterator[Record]:
        for passage in passages.records():
            if passage.cells.keys() == {"header"}:
                continue
            try:
                context = passage.cells["context"]
                rows = [
                    {
                        "id": question.get("qid", question.get("id")),
                        "question": question["question"],
                        "context": context,
                        "answers": [{"text": a.text, "answer_start": a.start} for a in _answers(question, context)]
                        or None,
                    }
                    for question in passage.cells["qas"]
                ]
            except (LookupError, TypeError, AttributeError, ValueError) as error:
                yield Record(passage.place, {}, f"not a passage with questions in MRQA's form ({error!r:.80})")
            else:
                yield from (Record(f"{passage.place}, question {n}", row) for n, row in enumerate(rows, 1))

    return Table(passages.source, ["id", "question", "context", "answers"], records)


def _answers(question: dict[str, Any], context: str) -> tuple[Answer, ...]:
    """The answers with a place in the passage come first; MRQA scores against the others too."""
    answers: dict[str, Answer] = {}
    for detected in question.get("detected_answers", []):
        first, last = detected["char_spans"][0]
        answer = Answer.locate(detected["text"], context, first)
        if answer.start is None:  # MRQA found it by ignoring articles and punctuation, as EM and F1 do
            answer = Answer.locate(context[first : last + 1], context, first)
        answers.setdefault(answer.text, answer)
    for text in question.get("answers", []):
        answers.setdefault(text.strip(), Answer.locate(text, context))
    return tuple(answers.values())
