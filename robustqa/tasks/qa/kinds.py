"""Tasks that are finer than a dataset: one relation, or the questions that ask in the same words."""

import re
from collections import Counter
from collections.abc import Sequence

from robustqa.tasks.qa.examples import QAExample

FEWEST_PASSAGES = 24
_ASKING = frozenset({"who", "whom", "whose", "what", "which", "when", "where", "why", "how"})
_EMPTY = frozenset({"is", "are", "was", "were", "do", "does", "did", "has", "have", "had", "the", "a", "an", "s"})


def kinds_of(examples: Sequence[QAExample]) -> list[str]:
    """Each example's relation; else its opening, such as "how many"; else "how", where few passages share that."""
    kinds, openings = [example.relation for example in examples], [_opening(example.question) for example in examples]
    for words in (2, 1):
        names = {at: " ".join(openings[at][:words]) for at, kind in enumerate(kinds) if not kind}
        names = {at: name for at, name in names.items() if len(openings[at]) >= words}
        passages = Counter(name for name, _ in {(name, examples[at].group) for at, name in names.items()})
        for at, name in names.items():
            kinds[at] = name if passages[name] >= FEWEST_PASSAGES else ""
    return kinds


def _opening(question: str) -> list[str]:
    """The English question word and the next word that says something; else the first words."""
    words = [word for word in re.findall(r"\w+", question.casefold()) if word not in _EMPTY]
    return words[next((at for at, word in enumerate(words) if word in _ASKING), 0) :][:2]
