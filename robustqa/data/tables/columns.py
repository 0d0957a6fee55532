"""Which column holds what."""

import re
from collections.abc import Sequence

from robustqa.data.tables.layout import Layout
from robustqa.data.tables.table import Table

SPANS = "answer_spans"  # where a labelling tool's spans are put
# Each role's usual names, in groups. An earlier group wins; two matches in one group are ambiguous.
_NAMES = {
    "question": ["question questions", "query q"],
    "context": ["context contexts passage paragraph", "document story article", "text"],
    "answer": [SPANS, "answer answers answer_text answers.text", "gold_answer gold response a"],
    "start": ["answer_start answers.answer_start"],
    "impossible": ["is_impossible unanswerable"],
    "id": ["id", "qid question_id", "idx uid uuid", "index"],
    "text": ["text sentence sentence1", "review message utterance content comment tweet body", "question query", "v2"],
    "label": ["gold_label", "label labels", "class category intent sentiment target is_duplicate quality", "v1"],
}
_PAIRS = [(f"{stem}1", f"{stem}2") for stem in ("sentence", "sentence_", "question", "question_", "text", "text_")]
_PAIRS += [("premise", "hypothesis"), ("#1_string", "#2_string"), ("question", "sentence")]
_PAIRS += [("text_a", "text_b"), ("text", "text_pair")]


def _plain(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().casefold())


def matches(columns: Sequence[str], role: str, layout: Layout) -> list[str]:
    if named := getattr(layout, f"{role}_column", None):
        return [name for name in columns if name == named] or [n for n in columns if _plain(n) == _plain(named)]
    taken = {_plain(name) for field, name in layout if field.endswith("_column") and name}
    groups = (set(group.split()) - taken for group in _NAMES.get(role, []))
    return next(filter(None, ([name for name in columns if _plain(name) in group] for group in groups)), [])


def surely_data(columns: Sequence[str]) -> bool:
    """Whether a name is one that a cover sheet or a log would not have, as it might "comment"."""
    names = " ".join([*(_NAMES[role][0] for role in ("question", "context", "text")), *_NAMES["label"]])
    return bool(set(names.split()) & set(map(_plain, columns)))


def pair_columns(columns: Sequence[str], layout: Layout) -> tuple[str, str] | None:
    if layout.text_column or layout.pair_column:
        return None
    names = {_plain(name): name for name in columns}
    return next(((names[first], names[second]) for first, second in _PAIRS if {first, second} <= names.keys()), None)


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
