"""A question, its passage and its answers, and where words begin and end."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import lru_cache

from robustqa.data import Example, fingerprint
from robustqa.runtime.spans import splits_word


@dataclass(frozen=True, slots=True)
class Answer:
    """A gold answer. `start` is None where the passage lacks the text: it can be scored, but not trained on.

    Given without an offset, it may be at any of its occurrences, and `other_spans` holds the rest of them.
    """

    text: str
    start: int | None
    mended: bool = False
    other_spans: tuple[tuple[int, int], ...] = field(default=(), compare=False)

    @classmethod
    def locate(cls, text: str, context: str, claimed_start: int | None = None) -> "Answer":
        """Trust the claimed offset if the text is there, else find the text, whatever its case and white space."""
        stripped = text.strip()
        claimed = claimed_start is not None and claimed_start >= 0
        start = max(claimed_start or 0, 0) + len(text) - len(text.lstrip())
        if claimed and stripped and context[start : start + len(stripped)].lower() == stripped.lower():
            return cls(stripped, start)
        pattern = r"\s+".join(map(re.escape, stripped.split()))
        occurrences = list(re.finditer(pattern, context, re.IGNORECASE)) if stripped else []
        if not occurrences:
            return cls(stripped, None)

        def flaws(match: re.Match[str]) -> tuple[bool, bool]:
            inside_word = splits_word(context, match.start()) or splits_word(context, match.end())
            return inside_word, match.group().split() != stripped.split()

        best = min(occurrences, key=lambda match: (flaws(match), abs(match.start() - start)))
        others = [match.span() for match in occurrences if match is not best and flaws(match) == flaws(best)]
        found = stripped if len(best.group()) == len(stripped) else best.group()
        return cls(found, best.start(), claimed or best.group() != stripped, () if claimed else tuple(others))

    def inside_word(self, context: str) -> bool:
        return any(splits_word(context, at) for span in self.spans[:1] for at in span)

    @property
    def spans(self) -> tuple[tuple[int, int], ...]:
        return () if self.start is None else ((self.start, self.start + len(self.text)), *self.other_spans)


@dataclass(frozen=True, slots=True)
class QAExample(Example):
    """`impossible` says that the passage holds no answer. Without that or an answer, the example is unlabelled."""

    id: str
    question: str
    context: str
    answers: tuple[Answer, ...] = ()
    impossible: bool = False
    relation: str = field(default="", compare=False)

    @property
    def group(self) -> int:
        """The passage."""
        return fingerprint(self.context)

    @property
    def golds(self) -> list[str]:
        return [answer.text for answer in self.answers]

    @property
    def labelled(self) -> bool:
        return bool(self.answers) or self.impossible

    @property
    def teachable(self) -> bool:
        return self.impossible or any(answer.start is not None for answer in self.answers)

    @property
    def parts(self) -> dict[str, Hashable]:
        question, passage = _plain(self.question), _plain(self.context)
        return {"passage": passage, "question": question, "question and passage": (question, passage)}

    def with_every_mention(self) -> "QAExample":
        """The same example, in which any place that reads as any gold answer is right."""
        found = [Answer.locate(answer.text, self.context) for answer in self.answers]
        found = [answer for answer in found if not answer.inside_word(self.context)]
        places = dict.fromkeys(span for answer in (*self.answers, *found) for span in answer.spans)
        answers = (
            replace(answer, other_spans=tuple(span for span in places if span not in answer.spans[:1]))
            for answer in self.answers
        )
        return replace(self, answers=tuple(answers))


@lru_cache(maxsize=16)  # a passage's questions are adjacent
def _plain(text: str) -> int:
    return hash(" ".join(text.casefold().split()))
