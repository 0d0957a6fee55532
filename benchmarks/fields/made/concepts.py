"""Real sentences, in which a field is a kind of thing, such as a tool or a date, and perhaps only in one role."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from random import Random

from benchmarks.fields.data import Row
from benchmarks.fields.made.texts import TEXTS, pieces_of, retyped

_FEWEST, _MOST = 60, 6000  # sentences with a kind of noun; one that is in more is too vague
# Other abstract nouns have too many senses for the commonest to be right.
_CLEAR = {"physical_entity", "ill_health", "symptom", "time_period", "unit_of_measurement", "discipline", "diversion"}
_CLEAR |= {"language", "music", "show", "writing", "organization", "color", "feeling", "medical_care", "crime"}


def _concepts(phrase: Row) -> list[str]:
    """A name's kind, which is in capitals, alone and in its role; or a noun's kinds."""
    kinds = phrase["kinds"]
    if kinds and kinds[0].isupper():
        return [kinds[0], f"{kinds[0]} {phrase['role']}"]
    return kinds if any(kind.partition(".")[0] in _CLEAR for kind in kinds) else []


class Concepts:
    def __init__(self, sentences: Sequence[Row]) -> None:
        found = defaultdict(list)
        for sentence in sentences:
            for phrase in sentence["phrases"]:
                phrase["concepts"] = _concepts(phrase)
            sentence["concepts"] = sorted({name for phrase in sentence["phrases"] for name in phrase["concepts"]})
            for name in sentence["concepts"]:
                found[name].append(sentence)
        self.sentences = {
            name: own
            for name, own in found.items()
            if len(own) >= _FEWEST and (name.isupper() or (len(own) <= _MOST and _varied(name, own)))
        }

    def phrases(self, name: str) -> list[tuple[Row, Row]]:
        """Each with its sentence."""
        return [(own, each) for own in self.sentences[name] for each in own["phrases"] if name in each["concepts"]]

    def words(self) -> set[str]:
        """The last words of the phrases in use."""
        sentences = (own for each in self.sentences.values() for own in each)
        return {own["text"][each["starts"][0] : each["end"]] for own in sentences for each in own["phrases"]}

    def domain(self, rng: Random) -> list[Row]:
        names = [self.draw(rng)]
        beside = Counter(name for own in self.sentences[names[0]][:500] for name in own["concepts"])
        others = [name for name in beside if name in self.sentences]
        for name in rng.choices(others, [beside[name] for name in others], k=rng.randint(3, 9)):
            if not any(other in phrase["concepts"] for _, phrase in self.phrases(name) for other in names):
                names.append(name)
        edges = {name: rng.choice([0, 1, 1, 1, 2]) for name in names}
        # Sentences with several of the fields, so that values have to be told apart.
        drawn = [own for name in names for own in rng.choices(self.sentences[name], k=3 * TEXTS // len(names))]
        drawn += rng.choices(self.sentences[names[0]], k=TEXTS)
        distinct = list({own["text"]: own for own in drawn}.values())
        distinct.sort(key=lambda own: -len(edges.keys() & own["concepts"]) - 2 * rng.random())
        texts = []
        for own in distinct[:TEXTS]:
            marked = ((each, name) for each in own["phrases"] for name in each["concepts"] if name in edges)
            texts.append(
                pieces_of(own["text"], ((one["starts"][edges[name]], one["end"], name) for one, name in marked))
            )
        return retyped(texts, rng)

    def draw(self, rng: Random) -> str:
        return rng.choices(list(self.sentences), [len(own) ** 0.5 for own in self.sentences.values()])[0]


def _varied(name: str, sentences: Sequence[Row]) -> bool:
    """Not a kind that is mostly one word."""
    words = Counter(
        own["text"][each["starts"][0] : each["end"]].lower().removesuffix("s")
        for own in sentences
        for each in own["phrases"]
        if name in each["concepts"]
    )
    return len(words) >= 8 and max(words.values()) < 0.4 * words.total()
