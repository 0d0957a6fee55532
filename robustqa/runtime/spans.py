"""A piece of a text, and where words begin and end."""

import unicodedata
from dataclasses import dataclass

# Scripts written without spaces, in which any character may begin a word.
UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


@dataclass(frozen=True)
class Span:
    """`context[start:end] == text`. `score` is its probability: as the answer, or as a value of its field.

    A reader's span with no text says that the passage holds no answer.
    """

    text: str
    start: int
    end: int
    score: float


def _in_word(character: str) -> bool:
    if character.isascii():
        return character.isalnum()
    return unicodedata.category(character)[0] in "LMN" and not unicodedata.name(character, "").startswith(UNSPACED)


def splits_word(text: str, position: int) -> bool:
    return 0 < position < len(text) and _in_word(text[position - 1]) and _in_word(text[position])
