"""Exact-value precision, recall and F1, over all the cells of a sheet."""

from collections.abc import Iterable, Mapping, Sequence

from robustqa.data import Span
from robustqa.runtime.fields.words import value_key
from robustqa.tasks.fields.examples import FieldExample

Counts = tuple[int, int, int]


def count(example: FieldExample, values: Mapping[str, Sequence[Span]], field: str | None = None) -> Counts:
    """How many values are right, predicted and true, in one field or in all."""
    unknown = example.unknown
    found = {(name, value_key(span.text)) for name, spans in values.items() for span in spans if name not in unknown}
    found, true = ({pair for pair in pairs if field in (None, pair[0])} for pairs in (found, example.values))
    return len(found & true), len(found), len(true)


def scores_of(counts: Iterable[Counts]) -> dict[str, float]:
    """With nothing to find, finding nothing scores 100."""
    right, predicted, true = map(sum, zip(*counts, strict=True))
    ratios = {"F1": (2 * right, predicted + true), "precision": (right, predicted), "recall": (right, true)}
    return {name: 100 * (part / whole if whole else not predicted + true) for name, (part, whole) in ratios.items()}
