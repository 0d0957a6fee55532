"""Texts and their fields: from a sheet, from a labelling tool's spans, or from Python."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path
from statistics import fmean
from typing import Any

from robustqa.data import SPANS, Layout, Record, Table, accepted, dataset_name, list_columns, matches, structured
from robustqa.data.tables.cells import convert, example_id, filled_text, native, no_examples
from robustqa.data.tables.columns import optional_column, required_column
from robustqa.data.tables.table import is_blank, table_of_python
from robustqa.tasks.fields.examples import FieldExample, Mark
from robustqa.tasks.fields.matching import find_values
from robustqa.tasks.spec import Labels

log = logging.getLogger(__name__)

PYTHON_TEXT = "the text"
_SAMPLE, _WORDS_OF_A_TEXT, _LONGEST_VALUE, _SUSPECT_BLANKS = 200, 4, 2000, 3


def holds_texts(columns: Sequence[str], layout: Layout) -> bool:
    return bool(matches(columns, "text", layout))


def holds_fields(table: Table, layout: Layout) -> bool:
    """Not a file that has questions and passages, or a label, unless it is read with --task fields."""
    if all(matches(table.columns, role, layout) for role in ("question", "context")):
        return False
    found = likely_fields(table, layout)
    if found and (label := matches(table.columns, "label", layout)) and SPANS not in table.columns:
        if others := ", ".join(name for name in found if name not in label):
            log.warning("%s: classifying by %r; to fill in %s, pass --task fields", table.source, label[0], others)
        return False
    return bool(found or (SPANS in table.columns and _text_column(table, layout)))


def likely_fields(table: Table, layout: Layout) -> list[str]:
    """From the first rows."""
    text, records = _text_column(table, layout), list(islice(table.records(), _SAMPLE))
    return [name for name in _other_columns(table, layout, text) if _is_field(records, text, name)] if text else []


def text_column(table: Table, layout: Layout) -> str:
    return _text_column(table, layout) or required_column(table, "text", layout)


def _text_column(table: Table, layout: Layout) -> str | None:
    """By its name, else the column of the longest cells, if those are like sentences."""
    if layout.text_column or len(matches(table.columns, "text", layout)) == 1:
        return optional_column(table, "text", layout)
    records = list(islice(table.records(), _SAMPLE)) or [Record("", {})]
    names = [name for name in table.columns if name not in (layout.fields or ()) and name != SPANS]
    words = {name: fmean(len(str(row.cells.get(name) or "").split()) for row in records) for name in names}
    return next(
        (name for name in sorted(words, key=lambda name: -words[name]) if words[name] >= _WORDS_OF_A_TEXT), None
    )


def texts_in(table: Table, layout: Layout, labels: Labels = "ignored") -> Iterator[FieldExample]:
    """Without their values."""
    if not table.columns:
        return no_examples(table)
    text, key = text_column(table, layout), optional_column(table, "id", layout)
    _require_distinct(table)

    def to_example(record: Record, index: int) -> FieldExample:
        return FieldExample(example_id(record, key, index), filled_text(record.cells.get(text), text))

    return convert(table, table.records(), to_example)


def read_sheet(table: Table, layout: Layout, labels: Labels, to_fill: bool = False) -> list[FieldExample]:
    """A blank cell means that the text has no such value. In a sheet `to_fill`, a row with no value is unlabelled."""
    if not table.columns or labels == "ignored":
        return list(texts_in(table, layout))
    _require_distinct(table)
    text, key = text_column(table, layout), optional_column(table, "id", layout)
    key = None if key in (layout.fields or ()) else key
    records = list(table.records() if to_fill else accepted(table))
    fields = [] if SPANS in table.columns else field_columns(table, layout, records, labels)
    if not fields and SPANS not in table.columns:
        return list(texts_in(table, layout))
    lost: list[str] = []
    columns = tuple(fields)

    def to_example(record: Record, index: int) -> FieldExample:
        own = filled_text(record.cells.get(text), text)
        marks = [mark for name in fields for mark in marks_of(name, record.cells.get(name), own)]
        marks += [] if fields else _marked_spans(record.cells[SPANS], own, layout)
        lost.extend(f"{record.place}, {mark.field}: {mark.value!r:.60}" for mark in marks if not mark.places)
        domain = None if fields or labels == "required" else record.cells.get("domain")  # one file adapts one head
        named = "" if is_blank(domain) else f"{dataset_name(Path(table.source))}/{domain}"
        blank = to_fill and bool(record.skipped or not marks)
        return FieldExample(example_id(record, key, index), own, None if blank else tuple(marks), named, columns)

    examples = list(convert(table, records, to_example))
    if lost:
        log.warning(
            "%s: not using %d values that are not in their text: %s", table.source or "rows", len(lost), "; ".join(lost)
        )
    if labels == "required":
        _require_enough(table, examples, fields or layout.fields or [])
        if fields and table.source and not to_fill:
            _warn_of_blank_ending(table, examples)
    return examples


def _warn_of_blank_ending(table: Table, examples: Sequence[FieldExample]) -> None:
    """A sheet that was made for `fill` usually ends so."""
    count = len(list(takewhile(lambda each: not each.marks, reversed(examples))))
    if count >= _SUSPECT_BLANKS:
        advice = "if they are only unlabelled, remove them, or use `robustqa fill`"
        log.warning(
            "%s: the last %d rows are blank, and count as texts with no values; %s", table.source, count, advice
        )


def field_columns(table: Table, layout: Layout, records: Sequence[Record], labels: Labels) -> list[str]:
    """Those that are named, else those in which at least half of the filled cells are found in their texts."""
    text = text_column(table, layout)
    if layout.fields:
        if missing := [name for name in layout.fields if name not in table.columns or name == text]:
            raise table.error(f"--fields: no column {missing[0]!r} beside the texts; {list_columns(table)}")
        return list(dict.fromkeys(layout.fields))
    names = _other_columns(table, layout, text)
    empty = [name for name in names if all(_values(record.cells.get(name)) == [] for record in records)]
    found = [name for name in names if _is_field(records, text, name)]
    if labels == "required" and empty:
        raise table.error(
            f"the column {empty[0]!r} has no value in any row; fill one in, or name the others with --fields"
        )
    if labels == "required" and not found:
        raise table.error(f"no column has values that are in the texts of {text!r}; {list_columns(table)}")
    if found and (others := [name for name in names if name not in found and name not in empty]):
        log.warning("%s: not in the texts, so not filled in: %s", table.source, ", ".join(map(repr, others)))
    return found


def marks_of(field: str, cell: Any, text: str) -> list[Mark]:
    values = [filled_text(value, field) for value in _values(cell)]
    found = (find_values(value, text) if len(value) <= _LONGEST_VALUE else {value: ()} for value in values)
    return [Mark(field, *pair) for own in found for pair in own.items()]


def _values(cell: Any) -> list[Any]:
    """A list, or one that was written into the cell, holds several. Python's dates become their usual spelling."""
    listed = structured(cell)
    in_text = isinstance(cell, str) and not (isinstance(listed, list) and all(isinstance(e, str) for e in listed))
    items = list(listed) if isinstance(listed, list | tuple | set) and not in_text else [cell]
    given = (native(getattr(item, "text", item)) for item in items)
    return [
        str(each).removesuffix(" 00:00:00") if hasattr(each, "isoformat") else each
        for each in given
        if not is_blank(each)
    ]


def _marked_spans(spans: Any, text: str, layout: Layout) -> Iterator[Mark]:
    for span in [] if is_blank(spans) else spans:
        if not isinstance(span, Mapping) or is_blank(span["label"]):
            raise ValueError("expected spans, each with a start, an end and a label")
        start, end, said = span["answer_start"], span["answer_end"], span["text"]
        if layout.fields and span["label"] not in layout.fields:
            continue
        if isinstance(said, str) and said.strip() != text[start:end].strip():  # some tools count an emoji twice
            yield from marks_of(str(span["label"]), said, text)
        elif 0 <= start < end <= len(text) and text[start:end].strip():
            yield Mark(str(span["label"]), text[start:end].strip(), ((start, end),))
        else:
            raise ValueError(f"{span['label']}: its offsets are not in the text")


def _other_columns(table: Table, layout: Layout, text: str) -> list[str]:
    return [name for name in table.columns if name not in (text, SPANS, *matches(table.columns, "id", layout))]


def _is_field(records: Sequence[Record], text: str, name: str) -> bool:
    found = []
    for record in islice((record for record in records if _values(record.cells.get(name))), _SAMPLE):
        try:
            found.append(any(mark.places for mark in marks_of(name, record.cells[name], str(record.cells.get(text)))))
        except ValueError:  # not a value at all
            found.append(False)
    return bool(found) and fmean(found) >= 0.5


def _require_distinct(table: Table) -> None:
    if repeated := [name for name, count in Counter(table.columns).items() if count > 1]:
        raise table.error(f"two columns are named {repeated[0]!r}; rename one")


def _require_enough(table: Table, examples: Sequence[FieldExample], fields: Sequence[str]) -> None:
    filled = [example for example in examples if example.labelled]
    shown = {mark.field for example in filled for mark in example.marks or () if mark.places}
    if missing := [name for name in fields if name not in shown]:
        raise table.error(f"the field {missing[0]!r} has no value that is in its text")
    if not shown:
        raise table.error("no row has a value")
    if len({example.group for example in filled}) < 2:
        raise table.error("only one text is filled in; two or more are needed")


def sheet_of(texts: Any, values: Any = None) -> Table:
    """From Python's texts, and for each a mapping of fields to values. Either may be a column or a frame."""
    table = Table("", [], lambda: iter(()))
    if isinstance(texts, str | bytes) or not hasattr(texts, "__iter__"):
        raise table.error(f"texts: expected a list, not a {type(texts).__name__}")
    if getattr(texts, "ndim", 1) == 2 and hasattr(texts, "iloc"):
        texts = texts[text_column(table_of_python(texts), Layout())] if texts.shape[1] > 1 else texts.iloc[:, 0]
    texts = list(texts)
    rows = (
        [{}] * len(texts) if values is None else values.to_dict("records") if hasattr(values, "iloc") else list(values)
    )
    if len(rows) != len(texts):
        raise table.error(f"there are {len(texts)} texts and {len(rows)} rows of values")
    if wrong := [at for at, row in enumerate(rows) if not isinstance(row, Mapping)]:
        raise table.error(f"row {wrong[0]}: expected a mapping of fields to values")
    cells = [{str(name): cell for name, cell in row.items()} for row in rows]
    records = [
        Record(f"row {at}", {**own, PYTHON_TEXT: text}) for at, (text, own) in enumerate(zip(texts, cells, strict=True))
    ]
    return replace(
        table, columns=[PYTHON_TEXT, *{name: None for own in cells for name in own}], records=records.__iter__
    )
