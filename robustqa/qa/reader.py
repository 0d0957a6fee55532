"""The public class for question answering."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import torch
from pydantic import ValidationError

from robustqa.data.folders import require_labels
from robustqa.data.rows import examples_from_rows
from robustqa.data.squad import read_squad
from robustqa.encoder.hardware import Hardware
from robustqa.errors import InputError, describe
from robustqa.meta.inference import logits_by_example
from robustqa.meta.learner import Learner
from robustqa.qa.decoding import NO_SPAN, Span
from robustqa.qa.task import QATask
from robustqa.training.checkpoint import load_learner, save_learner
from robustqa.training.settings import FAST_FINETUNING, Recipe
from robustqa.training.trainer import Trainer, trainable

_FEW_EXAMPLES = 32


class Reader:
    """Finds the answer to a question in a passage of any length, and adapts to a domain from a few examples."""

    def __init__(self, learner: Learner) -> None:
        if not isinstance(learner.task, QATask):
            raise TypeError("a Reader needs a question-answering model")
        self._learner, self._task = learner, learner.task

    @classmethod
    def from_pretrained(
        cls, name_or_folder: str | os.PathLike[str], *, device: str = "auto", precision: str = "auto", **options: Any
    ) -> Self:
        """From a hub name, a checkpoint or a run folder.

        `options` are `max_length`, `stride`, `max_answer_tokens` and `decoder`, as on the command line.
        """
        source = name_or_folder if isinstance(name_or_folder, str) else Path(name_or_folder)
        return cls(load_learner(source, QATask, Hardware.choose(device, precision), options))

    def answer(self, question: str, context: str, *, dataset: str | None = None) -> Span:
        """The best span. `dataset` picks that dataset's head, in a model fine-tuned in multi mode."""
        return self.answer_batch([{"question": question, "context": context}], dataset=dataset)[0]

    def answers(self, question: str, context: str, top_k: int = 5, *, dataset: str | None = None) -> list[Span]:
        """Up to `top_k` distinct spans, best first."""
        if top_k < 1:
            raise InputError(f"top_k is {top_k}; it must be at least 1")
        return self._spans([{"question": question, "context": context}], top_k, dataset)[0]

    def answer_batch(self, examples: Iterable[Mapping[str, Any]], *, dataset: str | None = None) -> list[Span]:
        """The best span for each `{question, context}`, in order. Each distinct passage is tokenised once."""
        return [spans[0] if spans else NO_SPAN for spans in self._spans(examples, 1, dataset)]

    def adapt(self, path_or_examples: str | os.PathLike[str] | Iterable[Mapping[str, Any]], **recipe: Any) -> Self:
        """Fine-tune in place on a SQuAD JSON file or on `{question, context, answer}` examples.

        `recipe` takes the fine-tuning flags, such as `lr`, `num_epochs` and `train_layers`.
        """
        if isinstance(path_or_examples, str | os.PathLike):
            source = Path(path_or_examples)
            examples = read_squad(source)
        else:
            source, examples = Path("examples"), examples_from_rows(path_or_examples)
        if not examples:
            raise InputError("examples: there are none to adapt to")
        require_labels(source.parent, {source.name: examples}, "adapting needs an answer for each question")
        features = trainable(str(source), examples, self._task.features(examples))
        with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
            trainer = Trainer(self._learner, {source.stem: features}, self._recipe(len(examples), recipe))
            try:
                for _ in range(trainer.total_steps):
                    trainer.step()
            finally:
                trainer.refresh_heads()
                self._learner.zero_grad()
                self._learner.encoder.train_only(None)  # lets go of the frozen layers' cached outputs
        return self

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        save_learner(self._learner, Path(folder))

    def _recipe(self, example_count: int, given: Mapping[str, Any]) -> Recipe:
        defaults = FAST_FINETUNING | {"update": "adamw", "head_examples": None}
        defaults["mode"] = "single" if self._learner.leopard else "baseline"
        if example_count <= _FEW_EXAMPLES:
            defaults |= {"num_epochs": 6, "batch_size": 8}
        try:
            return Recipe(**(defaults | dict(given)))
        except ValidationError as error:
            raise InputError(describe(error)) from None

    def _spans(self, rows: Iterable[Mapping[str, Any]], top_k: int, dataset: str | None) -> list[list[Span]]:
        examples = examples_from_rows(rows)
        if not self._learner.has_output_layer:
            raise InputError("this encoder has no trained span head; call adapt() first, or load a QA model")
        outputs = logits_by_example(self._learner, self._task.features(examples), dataset)
        return [
            self._task.spans(example.context, *output, top_k) for example, output in zip(examples, outputs, strict=True)
        ]
