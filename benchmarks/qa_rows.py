"""FewRel's relations as QA examples, and examples as rows that the package reads."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.harness import examples_in
from robustqa.tasks.qa.examples import QAExample

RELATIONS = "relations"


def read_relations(data_dir: Path) -> list[QAExample]:
    """A relation is named without its corpus, since two corpora share some."""
    examples = examples_in(data_dir / "fields", RELATIONS)
    return [replace(each, relation=each.relation.partition(".")[2]) for each in examples]


def row_of(example: QAExample) -> dict[str, Any]:
    answers = [{"text": answer.text, "answer_start": answer.start} for answer in example.answers]
    return {"question": example.question, "context": example.context, "answers": answers}
