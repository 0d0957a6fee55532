"""A model's values, written into the sheet that the texts came from."""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from robustqa.data import Record, Table
from robustqa.data.files.workbooks import Unsure
from robustqa.data.tables.filling import write_filled
from robustqa.runtime.fields.decoding import Filled, cell_text
from robustqa.tasks.fields.examples import FieldExample

SURE, LISTED, _TEXT_SHOWN = 0.8, 16, 300


class Guess(NamedTuple):
    """One row's new cells by column, and the chance that each is right."""

    id: str
    text: str
    cells: dict[str, str]
    confidence: Mapping[str, float]


def guess_fields(example: FieldExample, filled: Filled) -> Guess:
    cells = {name: cell_text(spans) for name, spans in filled.values.items()}
    return Guess(example.id, example.text, cells, filled.confidence)


@dataclass
class Tally:
    """`doubtful` holds the rows most worth labelling, as a heap of (doubt, minus their number, place, id, text)."""

    rows: int = 0
    unsure: int = 0
    doubtful: list[tuple[float, int, str, str, str]] = field(default_factory=list)

    @property
    def label_next(self) -> list[str]:
        return [place for _, _, place, *_ in sorted(self.doubtful, reverse=True)]

    def listing(self) -> Iterator[list[Any]]:
        yield ["place in the input", "id", "cells expected to be wrong", "text"]
        for doubt, _, place, key, text in sorted(self.doubtful, reverse=True):
            yield [place, key, round(doubt, 2), text]

    def cells(self, record: Record, guess: Guess) -> Mapping[str, str]:
        unsure = {name: Unsure(guess.cells[name]) for name, chance in guess.confidence.items() if chance < SURE}
        doubt, shown = sum(1 - chance for chance in guess.confidence.values()), guess.text[:_TEXT_SHOWN]
        self.rows, self.unsure = self.rows + 1, self.unsure + len(unsure)
        if all(text != shown for *_, text in self.doubtful):
            keep = heapq.heappush if len(self.doubtful) < LISTED else heapq.heappushpop
            keep(self.doubtful, (doubt, -self.rows, record.place, guess.id, shown))
        return guess.cells | unsure


def write_sheet(path: Path, table: Table, fields: Sequence[str], found: Iterable[Guess | None]) -> Tally:
    """`found` has an entry for each of the table's records, and None for one that stays as it is."""
    tally = Tally()
    changes = ((row, tally.cells(row, own) if own else {}) for row, own in zip(table.records(), found, strict=True))
    write_filled(path, table, fields, changes, {"label next": tally.listing()})
    return tally
