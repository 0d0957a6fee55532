"""Surface traits of candidate spans, in which domains differ. The word lists are English.

Checkpoints hold a weight for each trait by name, so a trait's meaning must never change.
"""

import math
import re
import string
from collections.abc import Sequence

import numpy as np

from ..rows import Floats
from ..spans import Span

TRAITS = (
    *("length", "one_word", "long", "no_words", "repeats_question", "all_in_question", "an_offered_choice"),
    *("number", "number_asked_for", "bare_number", "capitals", "mixed_case", "opens_sentence", "opens_clause"),
    *("closes_sentence", "closes_clause", "crosses_sentences", "comma", "list", "bracket", "link_first", "link_last"),
    *("mentions", "place", "margin", "agreement", "same_words", "like_the_best"),
)
_LINKS = frozenset({"in", "on", "at", "to", "of", "for", "by", "with", "from", "and", "or", "as", "because", "that"})
_SENTENCE_BREAK = re.compile(r"[.!?]\s+\W?[A-Z]")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def words(text: str) -> list[str]:
    """Lower case, without ASCII punctuation and English articles."""
    return re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()


def margins(spans: Sequence[Span]) -> Floats:
    """[spans]: each one's log probability less that of the first, which is the best."""
    logs = np.log([max(span.score, 1e-300) for span in spans])
    return np.maximum(logs - logs[0], -30)


def traits(question: str, context: str, spans: Sequence[Span]) -> Floats:
    """[spans, traits], each scaled to vary by about one. `spans` are best first, and none is empty."""
    asked, said = words(question), [words(span.text) for span in spans]
    lowered = context.lower()
    own = [_of_one(span, its_words, asked, context, lowered) for span, its_words in zip(spans, said, strict=True)]
    columns = {name: np.array([each[name] for each in own], dtype=float) for name in own[0]} | _among(spans, said)
    return np.stack([columns[name] for name in TRAITS], 1)


def _of_one(span: Span, said: list[str], asked: list[str], context: str, lowered: str) -> dict[str, float]:
    text, parts = span.text, span.text.split()
    before, after = context[max(span.start - 8, 0) : span.start].rstrip(), context[span.end : span.end + 8].lstrip()
    repeated = sum(word in asked for word in said) / max(len(said), 1)
    is_number = any(map(str.isdigit, text))
    counts = bool({"many", "much", "percent", "year"}.intersection(asked))
    capitals = [part[0].isupper() for part in parts]
    return {
        "length": math.log(len(parts)),
        "one_word": len(said) == 1,
        "long": len(said) > 6,
        "no_words": not said,
        "repeats_question": repeated,
        "all_in_question": repeated == 1,
        "an_offered_choice": repeated * ("or" in asked),
        "number": is_number,
        "number_asked_for": is_number and counts,
        "bare_number": is_number and len(said) == 1,
        "capitals": sum(capitals) / len(parts),
        "mixed_case": any(capitals) and not all(capitals),
        "opens_sentence": before[-1:] in ".!?",
        "opens_clause": not before[-1:].isalnum(),
        "closes_sentence": after[:1] in ".!?" or text[-1] in ".!?",
        "closes_clause": not after[:1].isalnum() or not text[-1].isalnum(),
        "crosses_sentences": bool(_SENTENCE_BREAK.search(text)),
        "comma": "," in text[:-1],
        "list": "and" in said or "or" in said,
        "bracket": "(" in text or "[" in text,
        "link_first": parts[0].lower() in _LINKS,
        "link_last": parts[-1].lower() in _LINKS,
        "mentions": math.log(max(lowered.count(text.lower()), 1)) * (len(text) > 2),
        "place": span.start / len(context),
    }


def _among(spans: Sequence[Span], said: list[list[str]]) -> dict[str, Floats]:
    """The traits that compare a span with its rivals."""
    margin = margins(spans)
    vocabulary = sorted({word for each in said for word in each})
    bags = np.array([[word in bag for word in vocabulary] for bag in map(set, said)], dtype=float)
    sizes = bags.sum(1)
    agreement = 2 * bags @ bags.T / np.maximum(sizes[:, None] + sizes, 1)  # [spans, spans], about their F1
    chances = np.exp(margin / 2) / np.exp(margin / 2).sum()  # flattened: readers are too sure on new domains
    return {
        "margin": margin / 3,
        "agreement": 3 * agreement @ chances,
        "same_words": 3 * (agreement == 1) @ chances,
        "like_the_best": agreement[0],
    }
