"""An extractor, less its network."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..rows import RowsAndLogits
from .decoding import Calibration, Candidates, Filled, decide, find_candidates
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
        words, whole = np.concatenate([row.words for row in rows]), np.concatenate(list(map(np.asarray, logits)))
        fields = self.fields_of(example.domain)
        return find_candidates(example.text, words, self.calibration.adjust(whole[:, : tag(len(fields), 0)]), fields)

    def predict(self, example: Any, rows: Sequence[WordWindow], logits: Sequence[Any]) -> Filled:
        return decide(self.likely_values(example, rows, logits), self.calibration)

    def candidates(self, example: Any, output: RowsAndLogits, count: int) -> list[dict[str, Any]]:
        values = self.predict(example, *output).values
        return [{"fields": {name: [dict(vars(span)) for span in spans] for name, spans in values.items()}}]
