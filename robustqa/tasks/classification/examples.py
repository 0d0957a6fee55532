"""A text or a pair of texts, and its label."""

from collections.abc import Hashable
from dataclasses import dataclass

from robustqa.data.examples import fingerprint

Label = str | int | float | bool


@dataclass(frozen=True, slots=True)
class TextExample:
    """A text, or a pair of texts, to classify."""

    id: str
    first: str
    second: str | None = None
    label: Label | None = None

    @property
    def group(self) -> int:
        return fingerprint(f"{self.first}\0{self.second or ''}")

    @property
    def labelled(self) -> bool:
        return self.label is not None

    @property
    def teachable(self) -> bool:
        return self.labelled

    @property
    def stratum(self) -> str:
        return str(self.label)

    @property
    def parts(self) -> dict[str, Hashable]:
        return {"text": self.group}
