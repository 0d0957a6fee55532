"""The typed records that files are read into."""

import hashlib
import re
from dataclasses import dataclass
from typing import Protocol


class Example(Protocol):
    """What the task-independent code knows of an example."""

    @property
    def id(self) -> str: ...

    @property
    def group(self) -> int:
        """Examples of one group never fall on both sides of a support and query split."""

    @property
    def labelled(self) -> bool: ...

    @property
    def teachable(self) -> bool:
        """Whether its label can be trained on."""


@dataclass(frozen=True, slots=True)
class Answer:
    """A gold answer. `start` is None where the passage lacks the text: it can be scored, but not trained on."""

    text: str
    start: int | None
    mended: bool = False

    @classmethod
    def locate(cls, text: str, context: str, claimed_start: int | None = None) -> "Answer":
        """Trust the claimed offset if the text is there, else take the best occurrence of the text."""
        stripped = text.strip()
        claimed = claimed_start is not None and claimed_start >= 0
        start = max(claimed_start or 0, 0) + len(text) - len(text.lstrip())
        if claimed and stripped and context[start : start + len(stripped)].lower() == stripped.lower():
            return cls(stripped, start)
        occurrences = list(re.finditer(re.escape(stripped), context, re.IGNORECASE)) if stripped else []
        if not occurrences:
            return cls(stripped, None)

        def rank(match: re.Match[str]) -> tuple[bool, bool, int]:
            inside_word = context[match.start() - 1 : match.start()].isalnum() or context[match.end() :][:1].isalnum()
            return inside_word, match.group() != stripped, abs(match.start() - start)

        return cls(stripped, min(occurrences, key=rank).start(), mended=claimed)


@dataclass(frozen=True, slots=True)
class QAExample:
    id: str
    question: str
    context: str
    answers: tuple[Answer, ...] = ()

    @property
    def group(self) -> int:
        """The passage, as a 63-bit number that is the same in every file and process."""
        return int.from_bytes(hashlib.blake2b(self.context.encode(), digest_size=8).digest()) >> 1

    @property
    def labelled(self) -> bool:
        return bool(self.answers)

    @property
    def teachable(self) -> bool:
        return any(answer.start is not None for answer in self.answers)
