"""The public class for question answering."""

import os
import time
from collections.abc import Iterable, Mapping
from typing import Any, Self, cast

from robustqa.api import for_model, load_model, recipe_of, resolve
from robustqa.api.model import Model, adapt
from robustqa.api.settings import AdaptSettings
from robustqa.data import Layout, validated
from robustqa.errors import InputError
from robustqa.meta.inference import logits_by_example
from robustqa.meta.learner import Learner
from robustqa.reports.verdict import Verdict
from robustqa.runtime.qa.decoding import NO_SPAN
from robustqa.runtime.spans import Span
from robustqa.tasks.qa.spec import QA
from robustqa.tasks.qa.task import QATask


class Reader(Model):
    """Finds the answer to a question in a passage of any length, and adapts to a domain from a few examples.

    After `adapt`, `recipe` holds the settings that it used, and `verdict` the held-out check if one was asked for.
    """

    def __init__(self, learner: Learner, **settings: Any) -> None:
        if not isinstance(learner.task, QATask):
            raise TypeError("a Reader needs a question-answering model")
        self._learner = learner
        self._given = {"task": "qa", "check": False, "decoder": learner.task.decoder, **settings}
        self.recipe: dict[str, Any] | None = None
        self.verdict: Verdict | None = None

    @classmethod
    def from_pretrained(cls, name_or_folder: str | os.PathLike[str] | None = None, **settings: Any) -> Self:
        """From a hub name, a checkpoint or a run folder; by default, the recommended start.

        `settings` are flags of `robustqa finetune`, such as `device` and `preset`. They hold for `adapt` too.
        """
        named = {} if name_or_folder is None else {"model": name_or_folder}
        resolved = resolve(AdaptSettings, {"task": "qa", **settings, **named})
        return cls(load_model(resolved), **settings | {"model": resolved.model})

    def answer(self, question: str, context: str, *, dataset: str | None = None) -> Span:
        """The best span. `dataset` picks that dataset's head, in a model fine-tuned in multi mode."""
        return self.answer_batch([{"question": question, "context": context}], dataset=dataset)[0]

    def answers(self, question: str, context: str, top_k: int = 5, *, dataset: str | None = None) -> list[Span]:
        """Up to `top_k` distinct spans, best first."""
        if top_k < 1:
            raise InputError(f"top_k is {top_k}; it must be at least 1")
        return self._spans([{"question": question, "context": context}], top_k, dataset)[0]

    def answer_batch(
        self, examples: Iterable[Mapping[str, Any]], *, dataset: str | None = None, **layout: Any
    ) -> list[Span]:
        """The best span for each row of a list, a frame or a Dataset. Each distinct passage is tokenised once.

        `layout` takes `question_column` and `context_column`, where the usual names do not find them.
        """
        found = self._spans(examples, 1, dataset, validated(layout, Layout, "answer_batch"))
        return [spans[0] if spans else NO_SPAN for spans in found]

    def adapt(self, path_or_examples: str | os.PathLike[str] | Iterable[Mapping[str, Any]], **recipe: Any) -> Self:
        """Fine-tune in place on any supported file, or on `{question, context, answer}` rows, as `finetune FILE` does.

        `recipe` takes its flags, such as `lr` and `preset`. `check=True` adds its held-out check.
        """
        started, learner = time.monotonic(), self._learner
        if fixed := sorted(recipe.keys() & {"model", "task", "device", "precision"}):
            raise InputError(f"adapt: {fixed[0]} is chosen by from_pretrained")
        settings = resolve(AdaptSettings, self._given | recipe)
        examples = QA.examples(path_or_examples, settings, "required")
        settings = for_model(settings, learner, examples)
        _, self.verdict = adapt(learner, "examples", examples, settings, started)
        self.recipe = recipe_of(settings)
        return self

    @property
    def _task(self) -> QATask:
        return cast(QATask, self._learner.task)

    def _spans(self, rows: Any, top_k: int, dataset: str | None, layout: Layout | None = None) -> list[list[Span]]:
        examples = QA.examples(rows, layout, "ignored")
        if not self._learner.has_output_layer:
            raise InputError("this encoder has no trained span head; call adapt() first, or load a QA model")
        self._task.review(examples)
        outputs = logits_by_example(self._learner, self._task.features(examples), dataset)
        return [self._task.answers(example, *output, top_k) for example, output in zip(examples, outputs, strict=True)]
