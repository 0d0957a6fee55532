"""What the code outside a task knows of its examples."""

import hashlib
from collections.abc import Hashable

from pydantic import BaseModel


class Example:
    __slots__ = ()
    id: str

    @property
    def group(self) -> int:
        """Examples of one group never fall on both sides of a split."""
        raise NotImplementedError

    @property
    def labelled(self) -> bool:
        raise NotImplementedError

    @property
    def teachable(self) -> bool:
        """Whether its label can be trained on."""
        return self.labelled

    @property
    def domain(self) -> str:
        """Where one file holds several datasets, the name of this example's."""
        return ""

    @property
    def stratum(self) -> str:
        """Held-out folds get an equal share of each stratum."""
        return ""

    @property
    def parts(self) -> dict[str, Hashable]:
        """What it may have in common with a training example, by name."""
        return {"text": self.group}


def fingerprint(text: str) -> int:
    """A 63-bit number that is the same in every file and process."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1


class Case(BaseModel):
    """Spans are character ranges in `text`. Where there are no spans to predict, `gold` and `predicted` are classes."""

    question: str | None = None
    text: str
    gold: str
    predicted: str
    gold_span: tuple[int, int] | None = None
    predicted_span: tuple[int, int] | None = None
    categorical: bool = False

    def __str__(self) -> str:
        lines = {"Question": self.question, "Text": self.text, "Gold": self.gold, "Prediction": self.predicted}
        return "\n".join(f"{title}: {line}" for title, line in lines.items() if line is not None)
