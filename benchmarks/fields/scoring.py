"""One system on one sheet."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel

from benchmarks.fields.data import Sheet
from benchmarks.harness import encodings_remembered, timed
from robustqa import Extractor, Reader
from robustqa.api import for_model, resolve
from robustqa.api.model import adapt
from robustqa.api.settings import AdaptSettings
from robustqa.data import Span
from robustqa.runtime.fields.words import value_key
from robustqa.tasks.fields.examples import FieldExample
from robustqa.tasks.fields.metrics import Counts, count, scores_of

Values = Sequence[dict[str, list[Span]]]
_BINS = 10


class Result(BaseModel):
    """`counts` has the right, predicted and true values of each scored row.

    `reported` is the fit's own F1, and `expected` is the one that the scored rows' texts lead it to expect.
    """

    system: str
    sheet: str
    rows: int
    counts: list[Counts]
    reported: float | None = None
    expected: float | None = None
    fit_seconds: float | None = None
    calibration_error: float | None = None
    hardware: str = ""

    @property
    def f1(self) -> float:
        return scores_of(self.counts)["F1"]


class Runner:
    """One model with one recipe. While no fit changes the encoder, each scored window is encoded once."""

    def __init__(self, **flags: Any) -> None:
        self._flags, self._seen = flags, dict[bytes, Any]()
        self.extractor = Extractor.from_pretrained(**flags)

    def fit(self, examples: Sequence[FieldExample]) -> dict[str, Any]:
        """As `Extractor.fit`, from examples that are already read. Returns the F1 that it reports, and its time."""
        if self._flags.get("max_steps"):
            self.extractor, self._seen = Extractor.from_pretrained(**self._flags), {}
        learner, settings = self.extractor._learner, resolve(AdaptSettings, self.extractor._given)
        seconds, (_, verdict) = timed(adapt, learner, "sheet", examples, for_model(settings, learner, examples), 0)
        return {"reported": verdict.scores[1].pooled["F1"] if verdict else None, "fit_seconds": round(seconds, 2)}

    def predict(self, examples: Sequence[FieldExample]) -> Values:
        with encodings_remembered(self.extractor._learner.encoder, self._seen):
            return self.extractor.predict([example.text for example in examples])

    def forget_encodings(self) -> None:
        self._seen.clear()

    def own_support(self, sheet: Sheet) -> dict[str, Any]:
        found = self.fit(sheet[0]) | scored(sheet[1], self.predict(sheet[1]))
        with encodings_remembered(self.extractor._learner.encoder, self._seen):
            return found | {"expected": self.extractor.expected_f1([example.text for example in sheet[1]])}

    def other_support(self, sheet: Sheet, other: Sheet) -> dict[str, Any]:
        """The other sheet's fields stand for this one's, column by column."""
        self.fit(other[0])
        columns = sheet[0][0].columns
        return scored(sheet[1], [dict(zip(columns, own.values(), strict=False)) for own in self.predict(sheet[1])])

    def more_rows(self, sheet: Sheet, first: int, more: int, seed: int | None) -> dict[str, Any]:
        """After the first rows, `more` of the others: those that the product lists, or with a seed, any."""
        labelled, pool = sheet[0][:first], sheet[0][first:]
        if seed is None:
            self.fit(labelled)
            chosen = self.extractor.label_next([example.text for example in pool], more)
        else:
            chosen = np.random.default_rng(seed).permutation(len(pool))[:more].tolist()
        return self.own_support(([*labelled, *(pool[at] for at in chosen)], sheet[1]))


def ask_reader(examples: Sequence[FieldExample], fields: Sequence[str]) -> dict[str, Any]:
    """One question a field, which the reader may leave unanswered."""
    rows = [{"question": f"What is the {name}?", "context": each.text} for each in examples for name in fields]
    spans = iter(Reader.from_pretrained(abstain_threshold=0).answer_batch(rows))
    return scored(examples, [{name: [span] if (span := next(spans)).text else [] for name in fields} for _ in examples])


def scored(examples: Sequence[FieldExample], values: Values) -> dict[str, Any]:
    """With the expected calibration error of the values that were given."""
    pairs, gaps = list(zip(examples, values, strict=True)), np.zeros(_BINS + 1)
    for example, found in pairs:
        for name, span in ((name, span) for name, spans in found.items() for span in spans):
            gaps[int(_BINS * span.score)] += span.score - ((name, value_key(span.text)) in example.values)
    counts = [count(*pair) for pair in pairs]
    return {"counts": counts, "calibration_error": round(abs(gaps).sum() / max(1, sum(own[1] for own in counts)), 4)}
