"""The nouns of WordNet 3.0, from its data files."""

from collections.abc import Container
from pathlib import Path


class WordNet:
    def __init__(self, folder: Path) -> None:
        index, data = (
            [line.split() for line in (folder / name).read_text().splitlines() if not line.startswith(" ")]
            for name in ("index.noun", "data.noun")
        )
        self._first = {line[0]: line[-int(line[2])] for line in index}
        self._senses = {line[0]: line[: line.index("|")] for line in data}

    def kinds(self, noun: str) -> list[str]:
        """Its commonest sense, and all that are above it."""
        return sorted(self._above(self._first[noun])) if noun in self._first else []

    def synonyms(self, known: Container[str]) -> list[list[str]]:
        """Each group of two or more known words with one meaning, names aside."""
        groups = (line[4 : 4 + 2 * int(line[3], 16) : 2] for line in self._senses.values())
        spaced = ([word.replace("_", " ") for word in group if word.islower()] for group in groups)
        return [own for group in spaced if len(own := [word for word in group if word in known]) >= 2]

    def _above(self, sense: str) -> set[str]:
        line = self._senses[sense]
        parents = (line[at + 1] for at, item in enumerate(line) if item == "@")
        return {f"{line[4]}.{sense}"}.union(*map(self._above, parents))
