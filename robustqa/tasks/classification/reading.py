"""Texts and their labels, from any table or from Python sequences."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from robustqa.data import accepted, structured
from robustqa.data.tables.cells import convert, example_id, filled_text, native, no_examples
from robustqa.data.tables.columns import matches, optional_column, pair_columns, required_column
from robustqa.data.tables.layout import Layout
from robustqa.data.tables.table import Record, Table, is_blank, is_missing
from robustqa.errors import InputError
from robustqa.tasks.classification.examples import Label, TextExample, spelling
from robustqa.tasks.spec import Labels

log = logging.getLogger(__name__)

_MARKS = {"0": False, "1": True, "false": False, "true": True, "no": False, "yes": True, "x": True}


def holds_texts(columns: Sequence[str], layout: Layout) -> bool:
    return bool(pair_columns(columns, layout) or matches(columns, "text", layout))


def read_texts(table: Table, layout: Layout, labels: Labels) -> list[TextExample]:
    """Every row has a label, or none has. Any faulty row is an error."""
    examples = list(texts_in(table, layout, labels))
    if len({example.labelled for example in examples}) > 1:
        return list(texts_in(table, layout, "required"))  # raises, with the rows
    examples = _one_spelling(table.source, _with_joined_labels_apart(table.source, examples))
    if labels == "required":
        require_two_classes(table.source, examples)
    return examples


def texts_in(table: Table, layout: Layout, labels: Labels) -> Iterator[TextExample]:
    if not table.columns:
        return no_examples(table)
    pair = pair_columns(table.columns, layout)
    first, second = pair or (required_column(table, "text", layout), optional_column(table, "pair", layout))
    id_column, label = optional_column(table, "id", layout), None
    marks = [] if layout.label_column in (None, *table.columns) else listed_columns(table, str(layout.label_column))
    if labels != "ignored" and not marks:
        label = (required_column if labels == "required" else optional_column)(table, "label", layout)

    def to_example(record: Record, index: int) -> TextExample:
        given = _label_cell(record.cells.get(label)) if label else None
        if marks and labels != "ignored":
            given = _marked({name: record.cells.get(name) for name in marks}) or None
        other = record.cells.get(second) if second else None
        if label == "gold_label" and given == "-":  # SNLI's mark for no agreement
            given = None
        return TextExample(
            example_id(record, id_column, index),
            filled_text(record.cells.get(first), first),
            None if is_missing(other) else filled_text(other, str(second)),
            None if is_blank(given) and labels != "required" else _labels(given, strip=True),
        )

    return convert(table, table.records() if labels == "ignored" else accepted(table), to_example)


def examples_from_texts(texts: Any, labels: Any = None) -> list[TextExample]:
    """A text is a string or a (first, second) pair. A frame holds them in one or two columns."""
    items = _as_list(texts, "texts")
    values = None if labels is None else _as_list(labels, "labels")
    if values is not None and len(getattr(labels, "shape", ())) == 2:
        names = list(getattr(labels, "columns", range(labels.shape[1])))
        if len(names) > 1 and not all(_is_mark(cell) for row in values for cell in row):
            raise InputError(f"labels: expected one column, or {len(names)} of 0 and 1; or give each text a list")
        values = [_marked(dict(zip(names, row, strict=True))) if len(names) > 1 else row[0] for row in values]
    if values is not None and len(values) != len(items):
        raise InputError(f"there are {len(items)} texts and {len(values)} labels")

    def to_example(record: Record, index: int) -> TextExample:
        item = native(items[index])
        parts = item if isinstance(item, list | tuple) else [item]
        if len(parts) not in (1, 2):
            raise ValueError(f"expected a text or a pair of texts, not {len(parts)} values")
        first, *second = (filled_text(part, "text") for part in parts)
        label = None if values is None else _labels(values[index])
        return TextExample(str(index), first, next(iter(second), None), label)

    records = [Record(f"row {index}", {}) for index in range(len(items))]
    return list(convert(Table("", [], records.__iter__), records, to_example))


def listed_columns(table: Table, names: str) -> list[str]:
    """Several columns with commas between their names, or none."""
    parts = [name.strip() for name in names.split(",")]
    return parts if len(parts) > 1 and set(parts) <= set(table.columns) else []


def _is_mark(cell: Any) -> bool:
    return is_blank(cell) or spelling(native(cell)) in _MARKS


def _marked(cells: Mapping[Any, Any]) -> list[Any]:
    if wrong := [name for name, cell in cells.items() if not _is_mark(cell)]:
        raise ValueError(f"{wrong[0]}: expected 0 or 1")
    return [name for name, cell in cells.items() if not is_blank(cell) and _MARKS[spelling(native(cell))]]


def named_classes(classes: Any) -> dict[Label, str]:
    """From Python's list of labels, or mapping of labels to descriptions."""
    pairs = (
        classes
        if isinstance(classes, Mapping)
        else dict.fromkeys([] if classes is None else _as_list(classes, "classes"))
    )
    try:
        return {
            _label(label): "" if is_blank(text) else filled_text(text, "description") for label, text in pairs.items()
        }
    except ValueError as error:
        raise InputError(f"classes: {error}") from None


def require_two_classes(source: str, examples: Sequence[TextExample]) -> None:
    found = {label for example in examples for label in example.labels}
    if len(found) < 2:
        cause = f"all {len(examples)} rows have the label {found.pop()!r}" if found else "there are no rows"
        raise InputError(f"{source or 'labels'}: {cause}; a classifier needs two or more classes")


def _as_list(values: Any, name: str) -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(f"{name}: expected a list, not a {type(values).__name__}")
    return values.to_numpy().tolist() if hasattr(values, "iloc") else list(values)  # type: ignore[attr-defined]


def _label_cell(cell: Any) -> Any:
    """A list that was written into a cell is a list. "[URGENT]" and "[1]" are labels."""
    found = structured(cell)
    found = found.get("choices", cell) if isinstance(found, dict) else found
    plain = isinstance(cell, str) and not (isinstance(found, list) and all(isinstance(each, str) for each in found))
    return cell if plain else None if found == [] else found


def _labels(cell: Any, strip: bool = False) -> Label | tuple[Label, ...]:
    cell = native(cell)
    if not isinstance(cell, list | tuple | set):
        return _label(cell, strip)
    return tuple(sorted({_label(each, strip) for each in cell or [None]}, key=str))


def _label(cell: Any, strip: bool = False) -> Label:
    cell = native(cell)
    if is_blank(cell):
        raise ValueError("the label is missing")
    if isinstance(cell, str):
        return filled_text(cell.strip() if strip else cell, "label")
    if not isinstance(cell, int | float) or cell in (math.inf, -math.inf):
        raise ValueError(f"a label must be a string or a finite number, not {cell!r:.40}")
    return cell


def _with_joined_labels_apart(source: str, examples: list[TextExample]) -> list[TextExample]:
    """Joined labels are told from a label with "#" in it by a part that also stands alone; for others, by all parts."""
    whole = {label for example in examples for label in example.labels}
    for separator, enough in (("#", any), ("|", all), (";", all), (",", all)):
        parts = {label: tuple(map(str.strip, label.split(separator))) for label in whole if isinstance(label, str)}
        parts = {label: own for label, own in parts.items() if len(own) > 1 and all(own)}
        if any(enough(part in whole for part in own) for own in parts.values()):
            log.warning("%s: reading labels such as %r as several", source, min(parts))
            return [replace(each, label=parts.get(str(each.label), each.label)) for each in examples]
    return examples


def _one_spelling(source: str, examples: list[TextExample]) -> list[TextExample]:
    """Each class under its commonest spelling. Labels are tuples in every row if any row has several, else in none."""
    spellings: dict[str, Counter[tuple[str, Label]]] = {}
    for label in (label for example in examples for label in example.labels):
        spellings.setdefault(spelling(label), Counter())[repr(label), label] += 1  # 1 and 1.0 are equal as keys
    chosen = {key: counts.most_common(1)[0][0][1] for key, counts in spellings.items()}
    if merged := [" = ".join(text for text, _ in counts) for counts in spellings.values() if len(counts) > 1]:
        log.warning("%s: reading these spellings as one class each: %s", source, "; ".join(merged))
    found = [tuple(sorted({chosen[spelling(label)] for label in each.labels}, key=str)) for each in examples]
    several = any(len(labels) > 1 for labels in found)
    return [
        replace(each, label=own if several else next(iter(own), None))
        for each, own in zip(examples, found, strict=True)
    ]
