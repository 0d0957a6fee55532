"""SQuAD's and MRQA's form: a row for each passage, with its questions under `qas`."""

from collections.abc import Iterator
from typing import Any

from robustqa.data.tables.table import Record, Table


def flatten_passages(passages: Table) -> Table:
    """A row for each question."""

    def records() -> Iterator[Record]:
        for passage in passages.records():
            if passage.cells.keys() == {"header"}:
                continue
            try:
                context = passage.cells["context"]
                rows = [_row(question, context) for question in passage.cells["qas"]]
            except (LookupError, TypeError, AttributeError, ValueError) as error:
                yield Record(passage.place, {}, f"not a passage with questions ({error!r:.80})")
            else:
                yield from (Record(f"{passage.place}, question {n}", row) for n, row in enumerate(rows, 1))

    columns = ["id", "question", "context", "answers", "is_impossible"]
    return Table(passages.source, columns, records, passages.notes)


def _row(question: dict[str, Any], context: str) -> dict[str, Any]:
    """MRQA's answers with a place in the passage come first. It scores against the others too."""
    spans = ((found["text"], *found["char_spans"][0]) for found in question.get("detected_answers", []))
    answers = [{"text": text, "answer_start": first, "answer_end": last + 1} for text, first, last in spans]
    # An empty list is a withheld answer: only `is_impossible` says that there is none to find.
    answers += question.get("answers") or []
    return question | {"id": question.get("qid", question.get("id")), "context": context, "answers": answers or None}
