"""A text or a pair of texts, and its label."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from robustqa.data import Example, fingerprint
from robustqa.runtime.labels import Label as Label


@dataclass(frozen=True, slots=True)
class TextExample(Example):
    """A text, or a pair of texts, to classify. A tuple of labels makes the task multi-label."""

    id: str
    first: str
    second: str | None = None
    label: Label | tuple[Label, ...] | None = None

    @property
    def labels(self) -> tuple[Label, ...]:
        return () if self.label is None else self.label if isinstance(self.label, tuple) else (self.label,)

    @property
    def texts(self) -> str | tuple[str, str]:
        return self.first if self.second is None else (self.first, self.second)

    @property
    def group(self) -> int:
        return fingerprint(f"{self.first}\0{self.second or ''}")

    @property
    def labelled(self) -> bool:
        return self.label is not None

    @property
    def stratum(self) -> str:
        return str(self.label)


def spelling(label: Label) -> str:
    """What spellings of one class have in common: all but case, spacing, and a whole number's ".0"."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(unicodedata.normalize("NFC", str(label)).casefold().split()))


def described(classes: Iterable[str] | None) -> dict[Label, str]:
    """From items that are each "name" or "name: description"."""
    return {name.strip(): text.strip() for name, _, text in (item.partition(": ") for item in classes or ())}


def name_texts(labels: Sequence[Label], descriptions: Mapping[Label, str] = {}) -> list[TextExample]:
    """A text that stands for each label. Codes such as c1, c2 and c3 say nothing, and give none."""
    words = {label: re.sub(r"(?<=[a-z])(?=[A-Z])|[_\s]+", " ", str(label)).strip() for label in labels}
    texts = [f"{words[own]}: {descriptions[own]}" if descriptions.get(own) else words[own] for own in labels]
    stems = {re.sub(r"[\d\W]", "", text) for text in texts}
    if len(stems) == 1 or max(map(len, stems)) < 2:
        return []
    return [TextExample("", f"This is about {text}.", label=label) for label, text in zip(labels, texts, strict=True)]
