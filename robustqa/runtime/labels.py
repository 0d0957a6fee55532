"""A classifier, less its network."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, islice
from typing import Any, cast

import numpy as np

from .rows import Floats, Ints, Row, RowsAndLogits, encode_as_text, private_tokenizer

log = logging.getLogger(__name__)

Label = str | int | float | bool
_EXAMPLES_AT_ONCE = 1000


@dataclass(frozen=True)
class Choice:
    label: Label | tuple[Label, ...]
    score: float

    @property
    def text(self) -> str:
        return " | ".join(sorted(map(str, self.label))) if isinstance(self.label, tuple) else str(self.label)


class Labelling:
    """With `multi_label`, each label has its own sigmoid. A text gets those over `threshold`, or else its likeliest."""

    name = "classification"

    def __init__(self, tokenizer: Any, options: Mapping[str, Any]) -> None:
        self.labels: tuple[Label, ...] = tuple(options["labels"])
        self.multi_label, self.threshold = bool(options.get("multi_label")), options.get("threshold", 0.5)
        self.max_length: int = options["max_length"]
        self.solves, self._prompt = options.get("solver") == "ridge", options.get("prompt") or ""
        self._tokenizer = private_tokenizer(tokenizer)
        self._tokenizer.enable_truncation(self.max_length)  # a pair loses tokens from the end of its longer text

    def cut(self, examples: Sequence[Any]) -> Iterator[Sequence[Row]]:
        """Each example's rows, from its `first` and `second` text. For the solver, a long text becomes several."""
        for encoding in self._encodings(examples):
            parts = [encoding, *encoding.overflowing] if self._reads_whole(encoding) else [encoding]
            yield [Row(np.array(own.ids, dtype=np.int32), _second(own)) for own in parts]

    def review(self, examples: Iterable[Any]) -> None:
        if cut := sum(bool(own.overflowing) and not self._reads_whole(own) for own in self._encodings(examples)):
            log.warning("%d texts are cut to %d tokens; --max-length reads more", cut, self.max_length)

    def probabilities(self, rows: Sequence[Row], logits: Sequence[Any]) -> Floats:
        """[labels], from the logits of an example's rows."""
        own = over_windows(rows, logits)[: len(self.labels)].astype(np.float64)
        return np.exp(own - (np.logaddexp(0, own) if self.multi_label else np.logaddexp.reduce(own)))

    def predict(self, example: Any, rows: Sequence[Row], logits: Sequence[Any]) -> Choice:
        """A set of labels scores the probability of all its yeses and noes."""
        chances = self.probabilities(rows, logits)
        if not self.multi_label:
            return Choice(self.labels[chances.argmax()], float(chances.max()))
        chosen = chances > self.threshold
        chosen[chances.argmax()] = True
        return Choice(tuple(compress(self.labels, chosen)), float(np.where(chosen, chances, 1 - chances).prod()))

    def candidates(self, example: Any, output: RowsAndLogits, count: int) -> list[dict[str, Any]]:
        if self.multi_label:
            found = self.predict(example, *output)
            return [{"labels": list(cast(tuple[Label, ...], found.label)), "score": found.score}]
        chances = self.probabilities(*output)
        best = np.argsort(-chances, kind="stable")[:count]
        return [{"label": self.labels[at], "score": float(chances[at])} for at in best if chances[at]]

    def _reads_whole(self, encoding: Any) -> bool:
        return self.solves and encoding.n_sequences == 1

    def _encodings(self, examples: Iterable[Any]) -> Iterator[Any]:
        pairs = ((self._prompt + example.first, example.second) for example in examples)
        texts = (first if second is None else (first, second) for first, second in pairs)
        while chunk := list(islice(texts, _EXAMPLES_AT_ONCE)):
            yield from encode_as_text(self._tokenizer, chunk)


def _second(encoding: Any) -> Ints:
    """1 from a pair's second text on."""
    sides = encoding.sequence_ids
    return (np.arange(len(sides)) >= (sides.index(1) if 1 in sides else len(sides))).astype(np.int32)


def over_windows(rows: Sequence[Row], values: Sequence[Any]) -> Floats:
    """The mean of one text's windows, by their lengths."""
    if len(rows) == 1:
        return np.asarray(values[0])
    return np.average(list(map(np.asarray, values)), 0, [len(row) for row in rows])
