"""A made text is a list of pieces, each with its field or None."""

from collections.abc import Callable, Iterable
from random import Random
from typing import Protocol

from benchmarks.fields.data import Row

TEXTS = 100  # of a domain
Piece = tuple[str, str | None]
Source = Callable[[], str]


class Sources(Protocol):
    def formal(self) -> Source: ...

    def worded(self) -> Source: ...


def row_of(pieces: Iterable[Piece]) -> Row:
    text, spans = "", []
    for piece, field in pieces:
        if field is not None and piece.strip():
            spans.append([len(text), len(text) + len(piece), field])
        text += piece
    return {"text": text, "spans": spans}


def pieces_of(text: str, spans: Iterable[tuple[int, int, str]]) -> list[Piece]:
    """Of spans that overlap, the first stays."""
    pieces: list[Piece] = []
    at = 0
    for start, end, field in sorted(spans):
        if start >= at:
            pieces += [(text[at:start], None), (text[start:end], field)]
            at = end
    return [*pieces, (text[at:], None)]


def retyped(texts: list[list[Piece]], rng: Random) -> list[Row]:
    """In some domains, people type without capitals."""
    share = rng.choice([0, 0, 0, 0.5, 1])
    cases = [str.lower if rng.random() < share else str for _ in texts]
    return [row_of((case(piece), field) for piece, field in own) for case, own in zip(cases, texts, strict=True)]
