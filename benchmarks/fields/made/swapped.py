"""A real domain's sentences, with other kinds of values in its fields' places."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from random import Random

from benchmarks.fields.data import Row
from benchmarks.fields.made.texts import TEXTS, Piece, Source, Sources, pieces_of, retyped


class Swapped:
    def __init__(self, rows: Iterable[Row], values: Sources) -> None:
        self._values, self._domains = values, defaultdict[str, list[list[Piece]]](list)
        pools = defaultdict[tuple[str, str], list[str]](list)
        for row in (row for row in rows if row["spans"]):
            self._domains[row["domain"]].append(pieces := pieces_of(row["text"], row["spans"]))
            for piece, field in pieces[1::2]:
                pools[row["domain"], str(field)].append(piece)
        self._pools = [own for own in pools.values() if len(set(own)) >= 15]

    def domain(self, rng: Random) -> list[Row]:
        texts = rng.choice([own for own in self._domains.values() if len(own) >= TEXTS])
        texts = rng.sample(texts, TEXTS)
        fields = sorted({field for own in texts for _, field in own if field})
        sources: dict[str | None, Source] = {}
        for field in (field for field in fields if rng.random() < 0.7):
            if sources and rng.random() < 0.15:  # then only the place tells two fields apart
                sources[field] = rng.choice(list(sources.values()))
            else:
                real = partial(rng.choice, rng.choice(self._pools))
                make = rng.choice([None, self._values.formal, self._values.worded])
                sources[field] = make() if make else real
        return retyped(
            [[(sources[field]() if field in sources else piece, field) for piece, field in own] for own in texts], rng
        )
