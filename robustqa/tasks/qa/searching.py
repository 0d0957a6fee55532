"""Cutting documents into passages, and finding those that share a question's words."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from robustqa.data.formats.documents import Document

# In characters. A passage ends with its paragraph, unless that leaves it short.
_LONGEST, _SHORTEST, _OVERLAP = 800, 300, 300
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=\W?[A-Z])")


@dataclass(frozen=True)
class Passage:
    path: Path
    page: int | None
    text: str


def passages_of(page: str) -> Iterator[str]:
    """With single spaces. Where a paragraph is cut, the two sides share a sentence."""
    held: list[str] = []
    for paragraph in re.split(r"\n\s*\n", page):
        for sentence in _SENTENCE_END.split(" ".join(paragraph.split())):
            for piece in (
                textwrap.wrap(sentence, _OVERLAP, break_on_hyphens=False)
                if len(sentence) > _LONGEST
                else [sentence] * bool(sentence)
            ):
                if sum(map(len, held)) + len(piece) > _LONGEST and held:
                    yield " ".join(held)
                    held = held[-1:] if len(held[-1]) <= _OVERLAP else []
                held.append(piece)
        if sum(map(len, held)) >= _SHORTEST:
            yield " ".join(held)
            held = []
    if held:
        yield " ".join(held)


class Index:
    def __init__(self, documents: Iterable[Document]) -> None:
        import bm25s

        self.passages = [
            Passage(document.path, number if document.has_pages else None, text)
            for document in documents
            for number, page in enumerate(document.pages, 1)
            for text in passages_of(page)
        ]
        self._bm25, words = (
            bm25s.BM25(),
            _words([f"{own.path.stem.replace('_', ' ')} {own.text}" for own in self.passages]),
        )
        self._has_words = any(words)
        if self._has_words:
            self._bm25.index(words, show_progress=False)

    def best(self, question: str, count: int) -> list[tuple[Passage, float]]:
        """Each with its BM25 score over that of the first. Where there are only a few, all are worth reading."""
        (words,) = _words([question])
        scores = self._bm25.get_scores(words) if words and self._has_words else np.zeros(len(self.passages))
        top = [at for at in np.argsort(-scores, kind="stable")[:count] if scores[at] or len(scores) <= count]
        unmatched = 0.0 if words else 1.0  # a question of stop words alone speaks against no passage
        return [(self.passages[at], float(scores[at] / scores[top[0]]) if scores[at] else unmatched) for at in top]


def _words(texts: list[str]) -> list[list[str]]:
    import bm25s
    from Stemmer import Stemmer

    return bm25s.tokenize(texts, stopwords="en_plus", stemmer=Stemmer("english"), return_ids=False, show_progress=False)
