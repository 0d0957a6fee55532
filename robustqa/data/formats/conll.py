"""CoNLL: a word on each line with its tag last, and an empty line after each sentence."""

import re
from collections.abc import Iterator
from itertools import groupby

from robustqa.data.files.text_files import TextFile
from robustqa.data.tables.table import Record, Table

_TAG = re.compile(r"O|([BIESLU])-(\S+)")


def is_conll(start: str) -> bool:
    """From the file's first characters."""
    lines = [line for line in start.splitlines()[:500] if line.strip() and not _is_comment(line)]
    tagged = [len(parts) > 1 and _TAG.fullmatch(parts[-1]) for parts in map(str.split, lines[:-1] or lines)]
    return bool(tagged and tagged[0]) and sum(map(bool, tagged)) > 0.9 * len(tagged)


def read_conll(file: TextFile) -> Table:
    """A text is its words with spaces between. IOB1, IOB2, BIOES and BILOU all give the same spans."""

    def records() -> Iterator[Record]:
        lines = ((number, line) for number, line in enumerate(file.lines(), 1) if not _is_comment(line))
        for filled, sentence in groupby(lines, lambda pair: bool(pair[1].strip())):
            if filled:
                yield _sentence(list(sentence))

    return Table(str(file.path), ["text", "spans"], records)


def _is_comment(line: str) -> bool:
    return line.startswith("-DOCSTART-") or (line.startswith("#") and not _TAG.fullmatch(line.split()[-1]))


def _sentence(lines: list[tuple[int, str]]) -> Record:
    text, open_label = "", None
    spans: list[tuple[int, int, str]] = []
    for number, line in lines:
        word, *others = line.split()
        if not (others and (found := _TAG.fullmatch(others[-1]))):
            return Record(f"line {number}", {}, "expected a word, and last a tag such as O, B-date or I-date")
        role, label = found.groups()
        if label:
            start = spans.pop()[0] if role in "IEL" and label == open_label else len(text)
            spans.append((start, len(text) + len(word), label))
        text, open_label = f"{text}{word} ", label if role in ("B", "I") else None
    return Record(f"line {lines[0][0]}", {"text": text[:-1], "spans": spans})
