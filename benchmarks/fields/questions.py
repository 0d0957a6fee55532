"""Domains made of QA data. A text is the sentence of an answer, and its field is the kind of question that asks it."""

import re
from collections.abc import Iterator
from pathlib import Path
from random import Random

from benchmarks.fields.data import Row
from benchmarks.harness import examples_in
from robustqa.tasks.qa.kinds import kinds_of

_SENTENCE = re.compile(r"[^<>]+?(?:(?<=[a-z0-9) ])[.!?](?= [A-Z<])|(?=<)|$)")
_MOST_WORDS, _MOST_CHARACTERS, _TEXTS_A_KIND, _KINDS_A_DOMAIN = 6, 300, 120, 6


def question_rows(qa_dir: Path) -> Iterator[Row]:
    """From the two datasets on Wikipedia. A sentence's other values have no label."""
    examples, kinds = examples_in(qa_dir / "indomain_train", "squad,nat_questions"), dict[str, dict[str, Row]]()
    examples = [example for example in examples if example.answers]
    for example, kind in zip(examples, kinds_of(examples), strict=True):
        value, start = example.answers[0].text, example.answers[0].start
        if " " not in kind or start is None or len(value.split()) > _MOST_WORDS:
            continue
        for found in _SENTENCE.finditer(example.context):
            if found.start() <= start <= found.end() - len(value) and len(found[0]) <= _MOST_CHARACTERS:
                span = [start - found.start(), start - found.start() + len(value), kind]
                kinds.setdefault(kind, {}).setdefault(found[0], {"text": found[0], "spans": [span]})
    names, rows = Random(0).sample(sorted(kinds), len(kinds)), list[Row]()
    for at, name in enumerate(names):
        domain = str(at % (len(names) // _KINDS_A_DOMAIN))
        rows += [row | {"domain": domain} for row in list(kinds[name].values())[:_TEXTS_A_KIND]]
    yield from Random(0).sample(rows, len(rows))
