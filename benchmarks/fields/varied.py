"""Episodes with new fields made of old ones. Sheets differ in where a value ends, and only the support can say how."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from robustqa.meta.features import Features
from robustqa.tasks.fields.episodes import draw_texts
from robustqa.tasks.fields.examples import FieldExample, Mark, Place
from robustqa.tasks.fields.rows import WordRow

Edges = Callable[[str, Place], Place]
Changes = Mapping[str, tuple[str, Edges]]  # for a field: the one that its values go to, and their new edges
_WORD, _CHANGED_SHARE = re.compile(r"\S+"), 0.25


def varied_texts(
    task: Features[WordRow], most_rows: int, joined_share: float, rng: np.random.Generator
) -> tuple[list[FieldExample], list[FieldExample]]:
    """In place of `draw_texts`. The support and the query have the same changes."""
    support, query = draw_texts(task, most_rows, joined_share, rng)
    changes = draw_changes(sorted({mark.field for each in support for mark in each.marks or ()}), rng)
    return [changed(each, changes) for each in support], [changed(each, changes) for each in query]


def same(text: str, place: Place) -> Place:
    return place


def first_word(text: str, place: Place) -> Place:
    return min(_words(text, *place), default=place)


def last_word(text: str, place: Place) -> Place:
    return max(_words(text, *place), default=place)


def with_word_before(text: str, place: Place) -> Place:
    return max(_words(text, 0, place[0]), default=place)[0], place[1]


def _words(text: str, start: int, end: int) -> list[Place]:
    return [found.span() for found in _WORD.finditer(text, start, end)]


def draw_changes(fields: Sequence[str], rng: np.random.Generator) -> Changes:
    changes = {}
    for name in (name for name in fields if rng.random() < _CHANGED_SHARE):
        edges = (first_word, last_word, with_word_before, same)[rng.integers(4)]
        changes[name] = fields[int(rng.integers(len(fields)))] if edges is same else name, edges
    return changes


def changed(example: FieldExample, changes: Changes) -> FieldExample:
    marks = []
    for mark in example.marks or ():
        field, edges = changes.get(mark.field, (mark.field, same))
        marks.append(Mark(field, mark.value, tuple(edges(example.text, place) for place in mark.places)))
    return replace(example, marks=tuple(marks))
