"""Extractive QA as a task of the core: the span head, its loss and its scores."""

import copy
import logging
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import torch
from pydantic import ValidationError
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForQuestionAnswering, PreTrainedTokenizerBase

from robustqa.data.cases import Case
from robustqa.data.questions import MENDED
from robustqa.data.records import QAExample
from robustqa.errors import InputError, describe
from robustqa.meta.features import Features
from robustqa.meta.hooks import Hooks, RowsAndLogits
from robustqa.meta.task import Output, Prediction
from robustqa.qa.abstention import best_threshold
from robustqa.qa.decoding import NO_SPAN, Span, best_spans, no_answer_lead
from robustqa.qa.features import cached_features, features_in_memory
from robustqa.qa.metrics import f1
from robustqa.qa.options import MAX_ANSWER_TOKENS, MAX_LENGTH, STRIDE, QAOptions
from robustqa.qa.style import CANDIDATES, Candidates, Style, StylePrior, checked_style, restyled
from robustqa.qa.windows import NO_ANSWER, Window, Windower

log = logging.getLogger(__name__)

_STYLE = "style_weights"


class QATask(Hooks):
    """A head is [2, projection]: for r in (start, end), `mean g_r(gold r tokens) - mean g_r(other passage tokens)`.

    It has no bias, which would cancel in the softmax over positions.
    """

    name: ClassVar[str] = "qa"
    metrics: ClassVar[tuple[str, ...]] = ("EM", "F1")
    selection_metric: ClassVar[str] = "F1"
    stock_class: ClassVar[Any] = AutoModelForQuestionAnswering
    stock_head: ClassVar[str] = "qa_outputs"

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        windower: Windower,
        max_answer_tokens: int,
        decoder: str,
        abstain_threshold: float | None = None,
    ) -> None:
        self.tokenizer, self.windower = tokenizer, windower
        self.max_answer_tokens, self.decoder, self.abstain_threshold = max_answer_tokens, decoder, abstain_threshold
        self.every_mention = self.fits_style = False
        self.style: Style | None = None

    @classmethod
    def create(cls, tokenizer: PreTrainedTokenizerBase, model_max_length: int, options: Mapping[str, Any]) -> Self:
        try:
            given = QAOptions(**{name: value for name, value in options.items() if name != _STYLE})
            max_length = given.max_length or min(MAX_LENGTH, model_max_length)
            stride = min(STRIDE, max_length // 3) if given.stride is None else given.stride
            QAOptions(max_length=max_length, stride=stride)
        except ValidationError as error:
            raise InputError(describe(error)) from None
        if max_length > model_max_length:
            raise InputError(f"--max-length {max_length}: the encoder takes at most {model_max_length} tokens")
        task = cls(
            tokenizer,
            Windower(tokenizer, max_length, stride),
            given.max_answer_tokens or MAX_ANSWER_TOKENS,
            given.decoder,
            given.abstain_threshold,
        )
        task.style = None if given.answer_style == "off" else checked_style(options.get(_STYLE))
        task.every_mention, task.fits_style = given.mentions == "all", given.answer_style == "fit" or bool(task.style)
        return task

    def saved_options(self) -> dict[str, Any]:
        """Never the decoder: the faulty one must be asked for each time."""
        options = {
            "max_length": self.windower.max_length,
            "stride": self.windower.stride,
            "max_answer_tokens": self.max_answer_tokens,
            "abstain_threshold": self.abstain_threshold,
            _STYLE: self.style,
        }
        return {name: value for name, value in options.items() if value is not None}

    def adopt(self, examples: Sequence[QAExample], generated: bool) -> bool:
        if self.abstain_threshold is None and self.needs_calibration(examples):
            self.abstain_threshold = 0.0  # what the loss teaches, until held-out data says better
        return False

    def to_study(self, examples: Sequence[QAExample]) -> Sequence[QAExample]:
        return [example for example in examples if example.answers] if self.fits_style else []

    def study(self, examples: Sequence[QAExample], outputs: Sequence[RowsAndLogits], trains_after: bool) -> None:
        if support := self.style_candidates(examples, outputs):
            self.style = StylePrior.shipped().write(support, trains_after)

    def style_candidates(self, examples: Sequence[QAExample], outputs: Sequence[RowsAndLogits]) -> Candidates | None:
        """Of the examples that have a span at all, as the network alone ranks them."""
        found = [
            (example, spans)
            for example, (rows, logits) in zip(examples, outputs, strict=True)
            if (spans := self._ranked(example.context, rows, logits, CANDIDATES, None))
        ]
        return Candidates.of(*zip(*found, strict=True)) if found else None

    def exportable(self) -> Self | None:
        bare = copy.copy(self)
        bare.style = None
        return bare if self.style else None

    def guess(self, training: Sequence[QAExample]) -> Span:
        return NO_SPAN

    def needs_calibration(self, examples: Sequence[QAExample]) -> bool:
        return any(example.impossible for example in examples)

    def calibrate(self, examples: Sequence[QAExample], outputs: Sequence[RowsAndLogits]) -> None:
        """Fit the threshold for giving no answer to the highest F1."""
        self.abstain_threshold = None
        leads, gains = [], []
        for example, (rows, logits) in zip(examples, outputs, strict=True):
            arrays = [tensor.numpy() for tensor in logits]
            leads.append(no_answer_lead(example.context, rows, arrays, self.max_answer_tokens))
            gains.append(self.credit(example, self.predict(example, rows, logits)) - self.credit(example, NO_SPAN))
        self.abstain_threshold = best_threshold(leads, gains)

    def output_count(self) -> int:
        return 2

    def generator_width(self, projection_width: int) -> int:
        return 2 * projection_width

    def features(self, examples: Sequence[QAExample], cache: str = "off") -> Features[Window]:
        mended = [example.id for example in examples if any(answer.mended for answer in example.answers)]
        if mended:
            log.warning(MENDED, len(mended), mended[0])
        if self.every_mention:
            examples = [example.with_every_mention() for example in examples]
        if cache == "off":
            return features_in_memory(self.windower, examples)
        return cached_features(self.windower, examples, refresh=cache == "refresh")

    def vectors(self, hidden: Tensor, rows: Sequence[Window]) -> Tensor:
        return hidden

    def members(self, rows: Sequence[Window]) -> Tensor:
        """[4, tokens]: gold starts, gold ends, other passage tokens than the start, and than the end."""
        blocks = [torch.zeros(4, len(window), dtype=torch.bool) for window in rows]
        for block, window in zip(blocks, rows, strict=True):
            if window.start != NO_ANSWER:
                block[0, window.start] = block[1, window.end] = True
                block[2:, window.passage] = ~block[:2, window.passage]
        return torch.cat(blocks, dim=1)

    def write_head(self, pooled: Tensor) -> Tensor:
        """[4, 2 * projection] to [2, projection]. The generator's first half is g_start, and its second g_end."""
        start, end = (pooled[:2] - pooled[2:]).unflatten(1, (2, -1))
        return torch.stack([start[0], end[1]])

    def default_head(self, heads: Sequence[Tensor]) -> Tensor:
        return torch.stack(list(heads)).mean(0)

    def logits(self, projected: Tensor, head: Tensor) -> Tensor:
        return projected @ head.T

    def losses(self, output: Output, rows: Sequence[Window]) -> Tensor:
        """[rows]: the mean of the start's and the end's cross-entropy over the window's positions.

        Where the answer has several places, their probabilities are added up.
        """
        logits = pad_sequence(list(self.split_logits(output.logits, rows)), batch_first=True, padding_value=-torch.inf)
        places = [torch.tensor([[window.start, window.end], *window.other_answers.tolist()]) for window in rows]
        targets = pad_sequence(places, batch_first=True, padding_value=-1).to(logits.device)  # [rows, places, 2]
        chances = logits.log_softmax(1).gather(1, targets.clamp(min=0)).sum(2)
        return -chances.masked_fill(targets[..., 0] < 0, -torch.inf).logsumexp(1) / 2

    def split_logits(self, logits: Tensor, rows: Sequence[Window]) -> Sequence[Tensor]:
        return logits.split([len(window) for window in rows])

    def spans(self, context: str, rows: Sequence[Window], logits: Sequence[Tensor], top_k: int) -> list[Span]:
        """As the network ranks them, with no answer style."""
        return self._ranked(context, rows, logits, top_k, self.abstain_threshold)

    def answers(self, example: QAExample, rows: Sequence[Window], logits: Sequence[Tensor], top_k: int) -> list[Span]:
        if self.style is None:
            return self.spans(example.context, rows, logits, top_k)
        spans = self.spans(example.context, rows, logits, max(top_k, CANDIDATES + 1))  # one may be the empty span
        return restyled(self.style, example.question, example.context, spans)[:top_k]

    def _ranked(
        self, context: str, rows: Sequence[Window], logits: Sequence[Tensor], top_k: int, threshold: float | None
    ) -> list[Span]:
        arrays = [tensor.numpy() for tensor in logits]
        return best_spans(context, rows, arrays, self.max_answer_tokens, top_k, self.decoder == "starter", threshold)

    def predict(self, example: QAExample, rows: Sequence[Window], logits: Sequence[Tensor]) -> Span:
        return next(iter(self.answers(example, rows, logits, 1)), NO_SPAN)

    def score(self, examples: Sequence[QAExample], predictions: Sequence[Prediction]) -> dict[str, float]:
        references = [[answer.text for answer in example.answers] for example in examples]
        return self._metric.compute(predictions=[prediction.text for prediction in predictions], references=references)

    def credit(self, example: QAExample, prediction: Prediction) -> float:
        return 100 * f1(prediction.text, [answer.text for answer in example.answers])

    def candidates(self, example: QAExample, output: RowsAndLogits, count: int) -> list[dict[str, Any]]:
        spans = self.answers(example, *output, count) or [NO_SPAN]
        return [{"answer": span.text, "start": span.start, "end": span.end, "score": span.score} for span in spans]

    def explain(self, example: QAExample, prediction: Prediction) -> Case:
        return Case(
            question=example.question,
            text=example.context,
            gold=" | ".join(dict.fromkeys(answer.text for answer in example.answers)),
            predicted=prediction.text,
            gold_span=next((span for answer in example.answers for span in answer.spans), None),
            predicted_span=(prediction.start, prediction.end) if isinstance(prediction, Span) else None,
        )

    def show(self, example: QAExample, prediction: Prediction) -> str:
        golds = " | ".join(answer.text for answer in example.answers)
        return (
            f"Question: {example.question}\nContext: {example.context}\nAnswer: {golds}\nPrediction: {prediction.text}"
        )

    @cached_property
    def _metric(self) -> Any:
        from robustqa.qa.squad_metric import SquadMetric

        return SquadMetric(keep_in_memory=True)
