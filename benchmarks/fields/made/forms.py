"""Made-up forms: lines of a heading and a value, which each of several issuers words and orders in its own way."""

from collections.abc import Callable, Sequence
from random import Random

from benchmarks.fields.data import Row
from benchmarks.fields.made.texts import TEXTS, Piece, Source, Sources, row_of

Item = tuple[str, list[str], Source]  # a field, its headings, and its values


def form_domain(values: Sources, headings: Sequence[list[str]], rng: Random) -> list[Row]:
    """`headings` has groups of words of like meaning."""
    sources = [values.worded() if rng.random() < 0.25 else values.formal() for _ in range(rng.randint(3, 6))]
    sources += rng.choices(sources, k=rng.randint(1, 3))
    items = [(str(at), rng.choice(headings), source) for at, source in enumerate(sources)]
    rng.shuffle(items)
    layouts = [_layout(items, headings, rng) for _ in range(rng.choice([5, 15, 50]))]
    return [rng.choice(layouts)() for _ in range(TEXTS // 2)]


def _layout(items: Sequence[Item], headings: Sequence[list[str]], rng: Random) -> Callable[[], Row]:
    colon, end = rng.choice([": ", ": ", " : ", " ", "\n", " - "]), rng.choice(["\n", "\n", " ", ", "])
    case: Callable[[str], str] = str.upper if rng.choice([False, True]) else str
    lines: list[tuple[float, str, str | None, Source]] = [
        (at + rng.gauss(0, 1), rng.choice(names).title() + colon, field, source)
        for at, (field, names, source) in enumerate(items)
        if rng.random() < 0.85
    ]
    lines += [
        (rng.uniform(0, len(items)), rng.choice(rng.choice(headings)).title() + colon, None, rng.choice(items)[2])
        for _ in range(rng.randint(1, 3))
    ]
    lines.sort(key=lambda line: line[0])

    def filled() -> Row:
        pieces: list[Piece] = []
        for _, heading, field, source in lines:
            pieces += [(case(heading), None), (case(source()), field), (end, None)]
        return row_of(pieces)

    return filled
