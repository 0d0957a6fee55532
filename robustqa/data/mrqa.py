"""MRQA 2019's gzipped JSON Lines."""

import gzip
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from robustqa.data.records import Answer, QAExample
from robustqa.data.table import Record, Table

log = logging.getLogger(__name__)


def read_mrqa(path: Path) -> list[QAExample]:
    """Read a file whose checksum has been verified."""
    examples = []
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        for passage in map(json.loads, lines):
            for question in passage.get("qas", []):  # the header line has none
                context = passage["context"]
                if question["question"].strip() and context.strip():
                    answers = _answers(question, context)
                    examples.append(QAExample(question["qid"], question["question"], context, answers))
                else:
                    log.warning("%s: left out %s, whose question or passage is blank", path.name, question["qid"])
    return examples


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
