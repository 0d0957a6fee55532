"""How a user's file is laid out, where the usual names do not say. Each field is also a flag."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from robustqa.settings import Settings


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("not a known text encoding") from None
    return name


def listed(names: object) -> object:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names


class Layout(Settings):
    title = "Reading files"

    question_column: str | None = None
    """The column of questions (default: found by its name)."""
    context_column: str | None = None
    """The column of passages."""
    answer_column: str | None = None
    """The column of answers."""
    text_column: str | None = None
    """The column of texts to classify, or to fill fields from."""
    pair_column: str | None = None
    """The column of second texts, to classify pairs."""
    label_column: str | None = None
    """The column of labels; or several columns of 0 and 1, one for each label, with commas between."""
    fields: Annotated[list[str] | None, BeforeValidator(listed)] = None
    """The columns to fill in (default: those whose values are in the texts)."""
    id_column: str | None = None
    """The column of ids (default: found by its name, else examples count from 0)."""
    blank_is_no_answer: bool = False
    """An empty answer cell means that the passage holds no answer."""
    sheet: str | None = None
    """The sheet of a workbook (default: the first visible one with known columns)."""
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    """The encoding of a text file (default: Unicode if it is, else Windows-1252)."""
