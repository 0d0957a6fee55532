"""The usual names of columns."""

import re
from collections.abc import Collection, Sequence

SPANS = "answer_spans"  # where a labelling tool's spans are put
# Each role's usual names, in groups. An earlier group wins; two matches in one group are ambiguous.
NAMES = {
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


def plain(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().casefold())


def usual_columns(columns: Sequence[str], role: str, taken: Collection[str] = ()) -> list[str]:
    groups = (set(group.split()).difference(taken) for group in NAMES.get(role, []))
    return next(filter(None, ([name for name in columns if plain(name) in group] for group in groups)), [])


def usual_pair(columns: Sequence[str]) -> tuple[str, str] | None:
    names = {plain(name): name for name in columns}
    return next(((names[first], names[second]) for first, second in _PAIRS if {first, second} <= names.keys()), None)
