"""One cell as a checked value, and a table as examples. A `ValueError` from a cell is a fault of its row."""

import ast
import json
import logging
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from robustqa.data.files.limits import MAX_TEXT_CHARACTERS
from robustqa.data.tables.table import Record, Table, is_blank
from robustqa.runtime.cells import filled_text as filled_text
from robustqa.runtime.cells import native as native

log = logging.getLogger(__name__)

T = TypeVar("T")
_FAULTS_NAMED = 10
# NumPy wraps a list in `array(..., dtype=...)`, or leaves out its commas. Strings are matched whole.
_NUMPY = re.compile(
    r"""(?P<item>'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+"|[\]}\d])(?P<gap>\s+(?=['"{\[\d]))?|array(?=\()|,\s*dtype=[^)]*"""
)


def structured(cell: Any) -> Any:
    """A list or mapping that was written into a cell as JSON, or as Python or NumPy print it. Else the cell."""
    cell = native(cell)
    if isinstance(cell, str) and cell.lstrip().startswith(("{", "[")) and len(cell) <= MAX_TEXT_CHARACTERS:
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
        with (
            suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError),
            warnings.catch_warnings(action="ignore"),
        ):
            return ast.literal_eval(_NUMPY.sub(lambda found: (found["item"] or "") + "," * bool(found["gap"]), cell))
    return cell


def example_id(record: Record, column: str | None, index: int) -> str:
    cell = record.cells.get(column) if column else None
    return str(index) if is_blank(cell) else filled_text(cell, "id")


def convert(
    table: Table, records: Iterable[Record], to_example: Callable[[Record, int], T], skip_faults: bool = False
) -> Iterator[T]:
    """Faulty rows are an error, raised after the last row; or with `skip_faults` a warning that lists every one."""
    faults: dict[str, list[str]] = {}
    usable = 0
    for index, record in enumerate(records):
        try:
            if record.fault:
                raise ValueError(record.fault)
            example = to_example(record, index)
        except ValueError as error:
            faults.setdefault(str(error), []).append(record.place)
        else:
            usable += 1
            yield example
    if faults and not (skip_faults and usable):
        cause, (place, *_) = next(iter(faults.items()))
        others = [other for places in faults.values() for other in places][1:]
        more = f" and {len(others) - _FAULTS_NAMED} more" if len(others) > _FAULTS_NAMED else ""
        raise table.error(
            place, cause + (f" (also faulty: {', '.join(others[:_FAULTS_NAMED])}{more})" if others else "")
        )
    for cause, places in faults.items():
        log.warning("%s: not using %s: %s", table.source or "examples", ", ".join(places), cause)
    if table.source and not usable:
        raise table.error("; ".join(["the file holds no examples", *table.notes]))
    while table.notes:
        log.warning("%s: %s", table.source or "examples", table.notes.pop())


def accepted(table: Table) -> Iterator[Record]:
    """Without the rows whose label a labelling tool rejected or lacks. Those are counted in a note."""
    skipped: dict[str, list[str]] = {}
    for record in table.records():
        if record.skipped:
            skipped.setdefault(record.skipped, []).append(record.place)
        else:
            yield record
    for cause, places in skipped.items():
        more = ", ..." * (len(places) > _FAULTS_NAMED)
        table.notes.append(f"not using {len(places)} {cause} ({', '.join(places[:_FAULTS_NAMED])}{more})")


def no_examples(table: Table) -> Iterator[Any]:
    """For a table with no columns: an empty batch gives nothing, and anything else an error."""
    return convert(table, (replace(row, fault=row.fault or "no fields") for row in table.records()), lambda *_: None)
