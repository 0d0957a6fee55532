"""Examples given as Python data."""

from collections.abc import Iterable, Mapping
from typing import Any

from robustqa.data.layout import Layout
from robustqa.data.questions import questions_in
from robustqa.data.records import QAExample
from robustqa.data.table import table_of_python


def examples_from_rows(rows: Iterable[Mapping[str, Any]], layout: Layout | None = None) -> list[QAExample]:
    """From mappings, a pandas frame or a `datasets.Dataset`. Each example's id is its index."""
    return list(questions_in(table_of_python(rows), layout or Layout()))
