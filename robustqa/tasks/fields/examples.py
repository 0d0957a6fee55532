"""A text, and the values that its fields have in it."""

from dataclasses import dataclass

from robustqa.data import Example, fingerprint
from robustqa.runtime.fields.words import value_key

Place = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Mark:
    """One value of a field. `places` are the character ranges where it may be, and none if it was not found."""

    field: str
    value: str
    places: tuple[Place, ...]


@dataclass(frozen=True, slots=True)
class FieldExample(Example):
    """A field without a mark is not in the text. `marks` is None in a text that is yet to be filled in."""

    id: str
    text: str
    marks: tuple[Mark, ...] | None = None
    domain: str = ""
    columns: tuple[str, ...] = ()  # the fields in the order of its sheet

    @property
    def group(self) -> int:
        return fingerprint(self.text)

    @property
    def labelled(self) -> bool:
        return self.marks is not None

    @property
    def unknown(self) -> set[str]:
        """The fields with a value that was not found, about which this text can neither teach nor test."""
        return {mark.field for mark in self.marks or () if not mark.places}

    @property
    def values(self) -> set[tuple[str, str]]:
        """Each known field with the key of each of its values, as the text spells it."""
        unknown = self.unknown
        known = (mark for mark in self.marks or () if mark.field not in unknown)
        return {(mark.field, value_key(self.text[slice(*mark.places[0])])) for mark in known}
