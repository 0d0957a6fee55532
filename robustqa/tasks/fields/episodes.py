"""An episode is a small sheet made from one domain: a few rows or many, short texts or long, and some of its fields."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from robustqa.errors import InputError
from robustqa.meta.episodes import Cut
from robustqa.meta.features import Features
from robustqa.tasks.fields.examples import FieldExample, Mark
from robustqa.tasks.fields.rows import WordRow, tagged

FEWEST_ROWS, QUERY_ROWS, MOST_JOINED = 4, 10, 10
SUPPORT_TOKENS, QUERY_TOKENS = 1300, 300
_DRAWN, _SUPPORT_SHARE = 800, 0.75


def draw_texts(
    task: Features[WordRow], most_rows: int, joined_share: float, rng: np.random.Generator
) -> tuple[list[FieldExample], list[FieldExample]]:
    """A support set, more often small than large, and a query set with no text in common."""
    fewest = min(FEWEST_ROWS, most_rows)
    size = round(fewest * (most_rows / fewest) ** (rng.random() ** 1.5))
    joined = int(rng.integers(2, MOST_JOINED + 1)) if rng.random() < joined_share else 1
    drawn = rng.choice(len(task), min(len(task), _DRAWN), replace=False)
    rows = task.rows(drawn[np.sort(np.unique(task.groups[drawn], return_index=True)[1])])
    if len(rows) < 2:
        raise InputError("an episode needs two or more different texts in each dataset")
    # Where values are rare, the support still gets one.
    rows.insert(0, rows.pop(next((at for at, row in enumerate(rows) if row.example.marks), 0)))
    edge = len(rows) - max(1, min(QUERY_ROWS * joined, len(rows) // 3))
    return _texts(rows[:edge][: size * joined], joined, SUPPORT_TOKENS), _texts(rows[edge:], joined, QUERY_TOKENS)


def _texts(rows: Sequence[WordRow], joined: int, tokens: int) -> list[FieldExample]:
    rows = rows[: max(1, int(np.cumsum([len(row) for row in rows]).searchsorted(tokens)))]
    return [_join(rows[first : first + joined]) for first in range(0, len(rows), joined)]


def _join(rows: Sequence[WordRow]) -> FieldExample:
    """One text of the rows' own words, with the values that lie whole in them."""
    text, marks = "", []
    for row in (row for row in rows if len(row.words)):
        first, last = int(row.words[0, 0]), int(row.words[-1, 1])
        shift = len(text) - first
        for mark in row.example.marks or ():
            places = tuple((start + shift, end + shift) for start, end in mark.places if first <= start < end <= last)
            marks += [Mark(mark.field, mark.value, places)] * bool(places or not mark.places)
        text += f"{row.example.text[first:last]} "
    return replace(rows[0].example, text=text, marks=tuple(marks))


def draw_cut(
    rows: Sequence[WordRow], fields: Sequence[str], most_rows: int, dropout: float, rng: np.random.Generator
) -> Cut:
    """Of the windows of two or more texts, some texts as the support, and all the others as the query."""
    texts = [dict(own) for _, own in groupby(enumerate(rows), lambda placed: id(placed[1].example))]
    texts = [texts[at] for at in rng.permutation(len(texts))]
    most = min(most_rows, int(_SUPPORT_SHARE * len(texts)))
    fewest = min(FEWEST_ROWS, most)
    size = round(fewest * (most / fewest) ** rng.random())
    asked = draw_fields([rows[min(own)].example for own in texts[:size]], dropout, rng)

    def labelled(side: Sequence[dict[int, WordRow]]) -> Iterator[tuple[int, WordRow]]:
        for own in side:
            yield from zip(
                own, tagged(with_fields(rows[min(own)].example, asked), [*own.values()], fields), strict=True
            )

    return Cut(dict(labelled(texts[:size])), dict(labelled(texts[size:])))


def draw_fields(support: Sequence[FieldExample], dropout: float, rng: np.random.Generator) -> set[str]:
    """Some of the support's fields. A sheet asks for few of the things that its texts name."""
    shown = sorted({mark.field for example in support for mark in example.marks or ()})
    share = rng.uniform(0, 2 * dropout)
    return {name for name in shown if rng.random() >= share} or set(shown)


def with_fields(example: FieldExample, fields: Collection[str]) -> FieldExample:
    return replace(example, marks=tuple(mark for mark in example.marks or () if mark.field in fields))
