"""Which column holds what."""

from collections.abc import Sequence

from robustqa.data.tables.layout import Layout
from robustqa.data.tables.table import Table
from robustqa.runtime.columns import NAMES, plain, usual_columns, usual_pair
from robustqa.runtime.columns import SPANS as SPANS


def matches(columns: Sequence[str], role: str, layout: Layout) -> list[str]:
    if named := getattr(layout, f"{role}_column", None):
        return [name for name in columns if name == named] or [n for n in columns if plain(n) == plain(named)]
    taken = {plain(name) for field, name in layout if field.endswith("_column") and name}
    return usual_columns(columns, role, taken)


def surely_data(columns: Sequence[str]) -> bool:
    """Whether a name is one that a cover sheet or a log would not have, as it might "comment"."""
    names = " ".join([*(NAMES[role][0] for role in ("question", "context", "text")), *NAMES["label"]])
    return bool(set(names.split()) & set(map(plain, columns)))


def pair_columns(columns: Sequence[str], layout: Layout) -> tuple[str, str] | None:
    return None if layout.text_column or layout.pair_column else usual_pair(columns)


def optional_column(table: Table, role: str, layout: Layout) -> str | None:
    found = matches(table.columns, role, layout)
    named = getattr(layout, f"{role}_column", None)
    if not table.source and role in found:  # in Python data, our own name beats its synonyms
        return role
    if len(found) > 1:
        raise table.error(f"the {role} could be in {' or '.join(map(repr, found))}; {_advice(table, role)}")
    if named and not found:
        raise table.error(f"no column {named!r}; {_advice(table, role)}")
    return found[0] if found else None


def required_column(table: Table, role: str, layout: Layout) -> str:
    if found := optional_column(table, role, layout):
        return found
    raise table.error(f"no {role} column; {_advice(table, role)}")


def list_columns(table: Table) -> str:
    return f"the columns are {', '.join(repr(name[:40]) for name in table.columns[:30]) or 'none'}"


def _advice(table: Table, role: str) -> str:
    flag = f"--{role}-column" if table.source else f"{role}_column="
    return list_columns(table) + (f"; name one with {flag}" if f"{role}_column" in Layout.model_fields else "")
