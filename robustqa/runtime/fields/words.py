"""A text's words, and what their spelling and place say that an uncased encoder cannot see.

A word is a run of letters, a run of digits, or any other one character. So "RM12.50" is four.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ..spans import UNSPACED

_WORD = re.compile(r"[Aa]+|0+|\S")
_FIRST_WORDS = np.array([8, 64, 512])
_OWN_TRAITS = 7
TRAITS = 3 * _OWN_TRAITS + len(_FIRST_WORDS)


@cache
def _kind(character: str) -> str:
    category = unicodedata.category(character)
    if character.isspace() or category in ("Cc", "Cf"):
        return "\n" if character in "\n\r" else " "
    if category[0] in "LM":
        return "x" if unicodedata.name(character, "").startswith(UNSPACED) else "A" if character.isupper() else "a"
    return "0" if category == "Nd" else "."


def kinds_of(text: str) -> str:
    """A character for each of the text's: A, a, 0, a full stop, a space, a line end, or x for a word by itself."""
    return "".join(map(_kind, text))


def find_words(kinds: str) -> NDArray[np.int64]:
    """[words, 2]: character ranges."""
    return np.array([found.span() for found in _WORD.finditer(kinds)], dtype=np.int64).reshape(-1, 2)


def words_with_traits(texts: Sequence[str]) -> Iterator[tuple[NDArray[np.int64], NDArray[np.float32]]]:
    """Each text's words and their traits. Short texts are several times faster together than one by one."""
    kinds, starts = "\n".join(map(kinds_of, texts)), np.cumsum([0, *(len(text) + 1 for text in texts)])
    words = find_words(kinds)
    firsts = words[:, 0].searchsorted(starts)
    owners = np.repeat(np.arange(len(texts)), np.diff(firsts))
    traits = word_traits(kinds, words, np.arange(len(words)) - firsts[owners])
    words -= starts[owners, None]
    return ((words[first:after], traits[first:after]) for first, after in pairwise(firsts.tolist()))


def word_traits(kinds: str, words: NDArray[np.int64], places: NDArray[np.int64] | None = None) -> NDArray[np.float32]:
    """[words, TRAITS]: the shape of each word and of its two neighbours, and how near it is to the text's start.

    With several texts, `places` [words] counts from 0 in each.
    """
    places = np.arange(len(words)) if places is None else places
    codes, (starts, ends) = np.frombuffer(f"{kinds}\n".encode(), np.uint8), words.T
    first, last, before = codes[starts], codes[ends - 1], codes[starts - 1]
    own = np.zeros((len(words) + 2, _OWN_TRAITS), np.float32)
    own[1:-1, :4] = first[:, None] == np.frombuffer(b"Aa0.", np.uint8)
    own[1:-1, 4] = (last == ord("A")) & (ends - starts > 1)
    own[1:-1, 5], own[1:-1, 6] = before <= ord(" "), before == ord("\n")
    early, follows = np.exp(-places[:, None] / _FIRST_WORDS), np.append(places > 0, False)[:, None]
    return np.concatenate([own[:-2] * follows[:-1], own[1:-1], own[2:] * follows[1:], early], 1, dtype=np.float32)


def value_key(value: str) -> str:
    """Two values are the same if they differ only in case, spaces and punctuation."""
    folded = unicodedata.normalize("NFKC", value).casefold()
    if (squeezed := folded.replace(" ", "")).isalnum():  # most values, at a fraction of the cost
        return squeezed
    return "".join(each for each in folded if unicodedata.category(each)[0] in "LMN") or folded.strip()
