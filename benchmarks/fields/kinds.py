"""The tuning domains as several kinds of sheet: with few fields, with many values, always filled, and of long texts."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple

from benchmarks.fields.data import SCORED, Sheet
from robustqa.tasks.fields.episodes import with_fields
from robustqa.tasks.fields.examples import FieldExample, Mark

Texts = Sequence[FieldExample]
_FEWEST_ROWS = 4


class Kind(NamedTuple):
    """A row joins `texts` of the domain's, or with none, one for each field. Blank ones fill it up to `words`."""

    most_fields: int
    texts: int
    words: int
    scored_rows: int


KINDS = {
    "plain": Kind(99, 1, 0, 150),
    "sparse": Kind(2, 1, 0, 150),
    "joined": Kind(4, 3, 0, 50),
    "complete": Kind(3, 0, 0, 40),
    "long": Kind(3, 1, 300, 30),
}


def sheets_of_kind(domains: Mapping[str, Texts], kind: Kind, rows: int, draws: int) -> Iterator[tuple[str, Sheet]]:
    """With their domain's name. A draw with too few rows, or with no value, makes no sheet."""
    for name, draw in ((name, draw) for name in domains for draw in range(draws)):
        random, texts = Random(f"{name} {rows} {draw}"), domains[name]
        others = random.sample(texts[SCORED:], len(texts) - SCORED)
        shown = Counter(mark.field for each in others[: rows * max(kind.texts, 1)] for mark in each.marks or ())
        asked = random.sample([*shown], len(shown)) if kind.texts else [field for field, _ in shown.most_common()]
        support, scored = (
            _rows(side, asked[: kind.most_fields], kind, count, random)
            for side, count in ((others, rows), (texts[:SCORED], kind.scored_rows))
        )
        if all(len(side) >= _FEWEST_ROWS and any(each.marks for each in side) for side in (support, scored)):
            yield name, (support, scored)


def _rows(texts: Texts, fields: Sequence[str], kind: Kind, count: int, random: Random) -> list[FieldExample]:
    texts = [with_fields(each, fields) for each in texts]
    blank, rows = [each for each in texts if not each.marks], []
    if kind.texts:
        texts = [each for each in texts if each.marks or not kind.words]
        columns = [texts[at :: kind.texts] for at in range(kind.texts)]
    else:
        columns = [[each for each in texts if [mark.field for mark in each.marks or ()] == [name]] for name in fields]
    for own in list(zip(*columns, strict=False))[:count]:
        parts = random.sample(own, len(own))
        while blank and sum(len(each.text.split()) for each in parts) < kind.words:
            parts.insert(random.randint(0, len(parts)), random.choice(blank))
        rows.append(_join(parts))
    return rows


def _join(parts: Texts) -> FieldExample:
    text, marks = "", list[Mark]()
    for part in parts:
        shift, text = len(text), f"{text}{part.text} "
        for mark in part.marks or ():
            marks.append(replace(mark, places=tuple((start + shift, end + shift) for start, end in mark.places)))
    return replace(parts[0], text=text[:-1], marks=tuple(marks))
