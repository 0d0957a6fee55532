"""An extractor, less its network."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..predicting import characters, chunks
from ..rows import Floats, Ints, RowsAndLogits
from .chances import Chances, likely_spans
from .decoding import Calibration, Candidates, Filled, decide, distinct_values
from .tags import tag
from .windows import Windower, WordWindow


class Extracting:
    """`fields` names the fields of each domain, in the order of their tags. A sheet is the one domain ""."""

    name = "fields"

    def __init__(self, tokenizer: Any, options: Mapping[str, Any]) -> None:
        self.max_length: int = options["max_length"]
        self.fields: dict[str, list[str]] = options["domains"]
        self.calibration = Calibration(**options["calibration"])
        self._windower = Windower(tokenizer, self.max_length)

    def fields_of(self, domain: str = "") -> list[str]:
        return self.fields.get(domain, next(iter(self.fields.values())))

    def cut(self, examples: Sequence[Any]) -> Iterator[Sequence[WordWindow]]:
        """An example has a `text` and a `domain`."""
        return self._windower.cut([example.text for example in examples])

    def review(self, examples: Iterable[Any]) -> None:
        """Nothing is cut."""

    def likely_values(self, example: Any, rows: Sequence[WordWindow], logits: Sequence[Any]) -> Candidates:
        """A text is decoded whole, so a value may lie across the edge of a window."""
        return self._likely_values_of([(example, (rows, logits))])[0]

    def predict(self, example: Any, rows: Sequence[WordWindow], logits: Sequence[Any]) -> Filled:
        return decide(self.likely_values(example, rows, logits), self.calibration)

    def predict_all(self, outputs: Iterable[tuple[Any, RowsAndLogits]]) -> Iterator[tuple[Any, Filled]]:
        """Each example with what `predict` gives it, but faster."""
        for chunk in chunks(outputs, lambda pair: characters(pair[0])):
            for (example, _), values in zip(chunk, self._likely_values_of(chunk), strict=True):
                yield example, decide(values, self.calibration)

    def candidates(self, example: Any, output: RowsAndLogits, count: int) -> list[dict[str, Any]]:
        values = self.predict(example, *output).values
        return [{"fields": {name: [dict(vars(span)) for span in spans] for name, spans in values.items()}}]

    def _likely_values_of(self, outputs: Sequence[tuple[Any, RowsAndLogits]]) -> list[Candidates]:
        """Texts of one length go along the chain together."""
        words, logits = zip(*(self._joined(example, *output) for example, output in outputs), strict=True)
        alike: dict[tuple[int, int], list[int]] = {}
        for at, own in enumerate(logits):
            alike.setdefault(own.shape, []).append(at)
        spans: dict[int, Chances] = {}
        for places in alike.values():
            together = self.calibration.adjust(np.stack([logits[at] for at in places], 1))
            spans.update(zip(places, likely_spans(together), strict=True))
        return [
            distinct_values(example.text, words[at], spans[at], self.fields_of(example.domain))
            for at, (example, _) in enumerate(outputs)
        ]

    def _joined(self, example: Any, rows: Sequence[WordWindow], logits: Sequence[Any]) -> tuple[Ints, Floats]:
        """The whole text's words [words, 2], and their logits [words, tags] for its own fields."""
        words, whole = np.concatenate([row.words for row in rows]), np.concatenate(list(map(np.asarray, logits)))
        return words, whole[:, : tag(len(self.fields_of(example.domain)), 0)]
