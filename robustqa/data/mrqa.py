"""MRQA 2019's gzipped JSON Lines."""

import gzip
import json
import logging
from pathlib import Path
from typing import Any

from robustqa.data.records import Answer, QAExample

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


def _answers(question: dict[str, Any], context: str) -> tuple[Answer, ...]:
    """The answers with a place in the passage come first; MRQA scores against the others too."""
    starts: dict[str, int | None] = {}
    for detected in question["detected_answers"]:
        starts.setdefault(detected["text"], detected["char_spans"][0][0])
    for text in question["answers"]:
        starts.setdefault(text, None)
    return tuple(Answer.locate(text, context, start) for text, start in starts.items())
