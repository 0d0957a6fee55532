"""A reader, less its network."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from ..rows import RowsAndLogits
from ..spans import Span
from .decoding import NO_SPAN, best_spans
from .traits import TRAITS, margins, traits
from .windows import Window, Windower

log = logging.getLogger(__name__)

CANDIDATES, STYLE = 64, "style_weights"
Style = Mapping[str, float]


class Answering:
    name = "qa"

    def __init__(self, tokenizer: Any, options: Mapping[str, Any]) -> None:
        self.windower = Windower(tokenizer, options["max_length"], options["stride"])
        self.max_answer_tokens: int = options["max_answer_tokens"]
        self.decoder: str = options.get("decoder", "correct")
        self.abstain_threshold: float | None = options.get("abstain_threshold")
        self.style: Style | None = options.get(STYLE)

    def cut(self, examples: Sequence[Any]) -> Iterator[Sequence[Window]]:
        return self.windower.cut(examples)

    def review(self, examples: Iterable[Any]) -> None:
        cut, questions, longest = 0, (each.question for each in examples), self.windower.longest_question
        while chunk := list(islice(questions, 64)):
            cut += sum(len(ids) > longest for ids in self.windower.ids(chunk))
        if cut:
            log.warning("%d questions are cut to %d tokens; see --max-length", cut, longest)

    def answers(self, example: Any, rows: Sequence[Window], logits: Sequence[Any], top_k: int) -> list[Span]:
        count = max(top_k, CANDIDATES + 1) if self.style else top_k  # one may be the empty span
        spans = self._ranked(example.context, rows, logits, count, self.abstain_threshold)
        return restyled(self.style, example.question, example.context, spans)[:top_k] if self.style else spans

    def _ranked(
        self, context: str, rows: Sequence[Window], logits: Sequence[Any], top_k: int, threshold: float | None
    ) -> list[Span]:
        arrays = [np.asarray(own) for own in logits]
        return best_spans(context, rows, arrays, self.max_answer_tokens, top_k, self.decoder == "starter", threshold)

    def predict(self, example: Any, rows: Sequence[Window], logits: Sequence[Any]) -> Span:
        return next(iter(self.answers(example, rows, logits, 1)), NO_SPAN)

    def candidates(self, example: Any, output: RowsAndLogits, count: int) -> list[dict[str, Any]]:
        spans = self.answers(example, *output, count) or [NO_SPAN]
        return [{"answer": span.text, "start": span.start, "end": span.end, "score": span.score} for span in spans]


def restyled(style: Style, question: str, context: str, spans: Sequence[Span]) -> list[Span]:
    """The first CANDIDATES spans share out their probability anew. An empty span stays first, and the rest behind."""
    none, found = [span for span in spans if not span.text], [span for span in spans if span.text]
    best, rest = found[:CANDIDATES], found[CANDIDATES:]
    if not best:
        return none
    values = margins(best) + traits(question, context, best) @ np.array([style[name] for name in TRAITS])
    chances = np.exp(values - values.max())
    scores = chances / chances.sum() * sum(span.score for span in best)
    ranked = [replace(best[index], score=float(scores[index])) for index in np.argsort(-values, kind="stable")]
    return [*none, *ranked, *(replace(span, score=min(span.score, ranked[-1].score)) for span in rest)]
