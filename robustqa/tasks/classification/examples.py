"""A text or a pair of texts, and its label."""

from dataclasses import dataclass

from robustqa.data import Example, fingerprint

Label = str | int | float | bool


@dataclass(frozen=True, slots=True)
class TextExample(Example):
    """A text, or a pair of texts, to classify."""

    id: str
    first: str
    second: str | None = None
    label: Label | None = None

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
