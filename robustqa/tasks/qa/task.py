"""Extractive QA as a task of the core: the span head, its loss and its scores."""

import copy
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from statistics import fmean
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForQuestionAnswering, PreTrainedTokenizerBase

from robustqa.data import Case, Span, validated
from robustqa.encoder.pooling import EveryToken
from robustqa.heads.forms import StartAndEnd
from robustqa.heads.head import Output
from robustqa.meta.episodes import Episode
from robustqa.meta.features import Features
from robustqa.meta.task import MOST_TRIED, Prediction, RowsAndLogits, Task, TryModel
from robustqa.runtime.qa.answering import CANDIDATES, STYLE, Answering
from robustqa.runtime.qa.decoding import NO_SPAN, best_threshold, no_answer_lead
from robustqa.runtime.qa.windows import NO_ANSWER, Window
from robustqa.tasks.qa.examples import QAExample
from robustqa.tasks.qa.excerpts import excerpts
from robustqa.tasks.qa.features import cached_features, features_in_memory
from robustqa.tasks.qa.kinds import kinds_of
from robustqa.tasks.qa.metrics import f1
from robustqa.tasks.qa.spec import MAX_ANSWER_TOKENS, MAX_LENGTH, SHORT_CHARACTERS, SHORT_PASSAGES, STRIDE, QAOptions
from robustqa.tasks.qa.style import Candidates, StylePrior, checked_style

log = logging.getLogger(__name__)

_TAUGHT_TO_ABSTAIN = 0.02
_ONE_OUTLIER_IN = 500


class QATask(Answering, Task):
    metrics = ("EM", "F1")
    selection_metric = "F1"
    stock_class = AutoModelForQuestionAnswering
    stock_head = "qa_outputs"
    pooling, form = EveryToken(), StartAndEnd()

    def __init__(self, tokenizer: PreTrainedTokenizerBase, model_max_length: int, options: Mapping[str, Any]) -> None:
        given = validated({name: value for name, value in options.items() if name != STYLE}, QAOptions, "")
        max_length = given.length_within(model_max_length, MAX_LENGTH)
        stride = min(STRIDE, max_length // 3) if given.stride is None else given.stride
        validated({"max_length": max_length, "stride": stride}, QAOptions, "")
        style = None if given.answer_style == "off" else checked_style(options.get(STYLE))
        limits = {
            "max_length": max_length,
            "stride": stride,
            "max_answer_tokens": given.max_answer_tokens or MAX_ANSWER_TOKENS,
        }
        super().__init__(tokenizer, dict(given) | limits | {STYLE: style})
        self.tokenizer, self.excerpt, self.question_dropout = tokenizer, given.excerpt, given.question_dropout
        self.every_mention, self.fits_style = given.mentions == "all", given.answer_style == "fit" or bool(self.style)

    def saved_options(self) -> dict[str, Any]:
        """Never the decoder: the faulty one must be asked for each time."""
        options: dict[str, Any] = {"max_length": self.windower.max_length, "stride": self.windower.stride}
        options |= {"max_answer_tokens": self.max_answer_tokens, "abstain_threshold": self.abstain_threshold}
        return {name: value for name, value in (options | {STYLE: self.style}).items() if value is not None}

    def options_for(self, examples: Sequence[QAExample]) -> dict[str, Any]:
        """A large dataset's few longest answers do not set the limit."""
        lengths = sorted(self._answer_tokens(examples)) or [0]
        needed = min(lengths[-1 - len(lengths) // _ONE_OUTLIER_IN], self.windower.max_length)
        short = sum(len(each.context) for each in examples) <= SHORT_CHARACTERS * len(examples)
        return {"max_answer_tokens": max(self.max_answer_tokens, needed), SHORT_PASSAGES: short}

    def review(self, examples: Iterable[QAExample]) -> None:
        mended, long = list[str](), 0

        def tallied(stream: Iterator[QAExample]) -> Iterator[QAExample]:
            nonlocal long
            while chunk := list(islice(stream, 64)):
                mended.extend(example.id for example in chunk if any(answer.mended for answer in example.answers))
                long += sum(count > self.max_answer_tokens for count in self._answer_tokens(chunk))
                yield from chunk

        super().review(tallied(iter(examples)))
        if mended:
            log.warning(
                "Mended the offset, case or spacing of the answers to %d questions, such as %s", len(mended), mended[0]
            )
        if long:
            log.warning(
                "%d answers are over --max-answer-tokens %d, and cannot be given whole", long, self.max_answer_tokens
            )

    def _answer_tokens(self, examples: Sequence[QAExample]) -> list[int]:
        """Of each example's first answer, as its passage has it: the space before it can change its tokens."""
        firsts = (
            (each.context, next((span for answer in each.answers for span in answer.spans), None)) for each in examples
        )
        texts = [text[at[0] - (text[at[0] - 1 : at[0]] == " ") : at[1]] for text, at in firsts if at]
        return [len(ids) for ids in self.windower.ids(texts)]

    def choose_outputs(self, examples: Sequence[QAExample], generated: bool) -> bool:
        """A few stray rows with no answer, as Natural Questions has, teach nothing about when to give none."""
        if self.abstain_threshold is None and fmean(each.impossible for each in examples) >= _TAUGHT_TO_ABSTAIN:
            self.abstain_threshold = 0.0  # what the loss teaches, until held-out data says better
        return False

    def fit_before_training(self, examples: Sequence[QAExample], try_model: TryModel, trains_after: bool) -> None:
        answered = [example for example in examples if example.answers]
        if self.fits_style and answered and (support := self.style_candidates(*try_model(answered))):
            self.style = StylePrior.shipped().write(support, trains_after)
        if self.excerpt and trains_after and len(examples) <= MOST_TRIED:
            try_model(examples)

    def to_train_on(self, features: Features[Window], logits: Mapping[int, Sequence[Tensor]]) -> Features[Window]:
        return excerpts(features, logits, self.excerpt) if self.excerpt else features

    def kinds(self, examples: Sequence[QAExample]) -> list[str]:
        return kinds_of(examples)

    def episode(self, task: Features[Window], batch_size: int, inner_steps: int, rng: np.random.Generator) -> Episode:
        if self.question_dropout and rng.random() < self.question_dropout:
            task = self.without_questions(task)
        return super().episode(task, batch_size, inner_steps, rng)

    def without_questions(self, features: Features[Window]) -> Features[Window]:
        return replace(features, fetch=lambda index: self.windower.without_question(features.fetch(index)))

    def style_candidates(self, examples: Sequence[QAExample], outputs: Sequence[RowsAndLogits]) -> Candidates | None:
        """Of the examples that have a span at all, as the network alone ranks them."""
        found = [
            (example, spans)
            for example, (rows, logits) in zip(examples, outputs, strict=True)
            if (spans := self._ranked(example.context, rows, logits, CANDIDATES, None))
        ]
        return Candidates.of(*zip(*found, strict=True)) if found else None

    def without_reranking(self) -> Self | None:
        bare = copy.copy(self)
        bare.style = None
        return bare if self.style else None

    def guess(self, training: Sequence[QAExample], has_output_layer: bool) -> tuple[str, Span] | None:
        return None if has_output_layer else ("giving no answer", NO_SPAN)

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

    def features(self, examples: Sequence[QAExample], cache: str = "off") -> Features[Window]:
        if self.every_mention:
            examples = [example.with_every_mention() for example in examples]
        if cache == "off":
            return features_in_memory(self.windower, examples)
        return cached_features(self.windower, examples, refresh=cache == "refresh")

    def targets(self, rows: Sequence[Window]) -> Tensor:
        """[tokens, 2]: the gold start and end against the other passage tokens, in windows that hold the answer."""
        blocks = [torch.zeros(len(window), 2) for window in rows]
        for block, window in zip(blocks, rows, strict=True):
            if window.start != NO_ANSWER:
                block[window.passage] = -1
                block[window.start, 0] = block[window.end, 1] = 1
        return torch.cat(blocks)

    def losses(self, output: Output, rows: Sequence[Window]) -> Tensor:
        """[rows]: the mean of the start's and the end's cross-entropy over the window's positions.

        Where the answer has several places, their probabilities are added up.
        """
        by_row = list(self.pooling.split_logits(output.logits, rows))
        logits = pad_sequence(by_row, batch_first=True, padding_value=-torch.inf)
        places = [torch.tensor([[window.start, window.end], *window.other_answers.tolist()]) for window in rows]
        targets = pad_sequence(places, batch_first=True, padding_value=-1).to(logits.device)  # [rows, places, 2]
        chances = logits.log_softmax(1).gather(1, targets.clamp(min=0)).sum(2)
        return -chances.masked_fill(targets[..., 0] < 0, -torch.inf).logsumexp(1) / 2

    def score(self, examples: Sequence[QAExample], predictions: Sequence[Prediction]) -> dict[str, float]:
        from robustqa.tasks.qa.squad_metric import SquadMetric

        texts, golds = [found.text for found in predictions], [example.golds for example in examples]
        return SquadMetric(keep_in_memory=True).compute(predictions=texts, references=golds)

    def credit(self, example: QAExample, prediction: Prediction) -> float:
        return 100 * f1(prediction.text, example.golds)

    def explain(self, example: QAExample, prediction: Prediction) -> Case:
        return Case(
            question=example.question,
            text=example.context,
            gold=" | ".join(dict.fromkeys(example.golds)),
            predicted=prediction.text,
            gold_span=next((span for answer in example.answers for span in answer.spans), None),
            predicted_span=(prediction.start, prediction.end) if isinstance(prediction, Span) else None,
        )
