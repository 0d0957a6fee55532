"""Where words begin and end."""

import unicodedata

# Scripts written without spaces, in which any character may begin a word.
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


def _in_word(character: str) -> bool:
    if character.isascii():
        return character.isalnum()
    return unicodedata.category(character)[0] in "LMN" and not unicodedata.name(character, "").startswith(_UNSPACED)


def splits_word(text: str, position: int) -> bool:
    return 0 < position < len(text) and _in_word(text[position - 1]) and _in_word(text[position])
