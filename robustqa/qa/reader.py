"""The public class for question answering."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from robustqa.data.folders import require_labels
from robustqa.data.json_files import validated
from robustqa.data.layout import Layout
from robustqa.data.questions import open_questions, questions_in, training_questions
from robustqa.data.records import QAExample
from robustqa.data.rows import examples_from_rows
from robustqa.data.table import table_of_python
from robustqa.encoder.hardware import Hardware
from robustqa.errors import InputError
from robustqa.meta.inference import logits_by_example
from robustqa.meta.learner import Learner
from robustqa.qa.decoding import NO_SPAN, Span
from robustqa.qa.recipes import quick_recipe
from robustqa.qa.task import QATask
from robustqa.training.checkpoint import load_learner, save_learner
from robustqa.training.fitting import fit
from robustqa.training.folds import deal_folds, split
from robustqa.training.settings import Recipe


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

        `options` are the flags `max_length`, `stride`, `max_answer_tokens`, `abstain_threshold`, `answer_style`,
        `mentions` and `decoder`.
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

    def answer_batch(
        self, examples: Iterable[Mapping[str, Any]], *, dataset: str | None = None, **layout: Any
    ) -> list[Span]:
        """The best span for each row of a list, a frame or a Dataset. Each distinct passage is tokenised once.

        `layout` takes `question_column` and `context_column`, where the usual names do not find them.
        """
        found = self._spans(examples, 1, dataset, validated(layout, Layout, "answer_batch"))
        return [spans[0] if spans else NO_SPAN for spans in found]

    def adapt(self, path_or_examples: str | os.PathLike[str] | Iterable[Mapping[str, Any]], **recipe: Any) -> Self:
        """Fine-tune in place on any supported file, or on `{question, context, answer}` rows.

        `recipe` takes the fine-tuning flags, such as `lr` and `num_epochs`, and those that name columns. If some
        questions have no answer, a fifth of the passages is held out to fit the threshold for giving none.
        """
        layout = validated({key: recipe.pop(key) for key in Layout.model_fields if key in recipe}, Layout, "adapt")
        if isinstance(path_or_examples, str | os.PathLike):
            source = Path(path_or_examples)
            examples = training_questions(open_questions(source, layout), layout)
        else:
            source, examples = Path("examples"), examples_from_rows(path_or_examples, layout)
        if not examples:
            raise InputError("examples: there are none to adapt to")
        require_labels(source.parent, {source.name: examples}, "adapting needs an answer for each question")
        defaults = quick_recipe(self._learner.leopard is not None, len(examples))
        checked = validated(defaults | recipe, Recipe, "adapt")
        training, held_out = self._split_for_threshold(examples, checked.seed)
        try:
            fit(self._learner, source.stem, training, checked)
            if held_out:
                self._task.calibrate(held_out, list(logits_by_example(self._learner, self._task.features(held_out))))
        finally:
            self._learner.encoder.train_only(None)  # lets go of the frozen layers' cached outputs
        return self

    def save_pretrained(self, folder: str | os.PathLike[str], *, only_changes: bool = False) -> None:
        """`only_changes` keeps just what differs from the model that was loaded, with its name and revision."""
        save_learner(self._learner, Path(folder), only_changes)

    def _split_for_threshold(self, examples: list[QAExample], seed: int) -> tuple[list[QAExample], list[QAExample]]:
        folds = deal_folds(examples, self._task, 5, seed) if self._task.needs_calibration(examples) else []
        for fold in folds if len(folds) == 5 else []:
            training, held_out = split(examples, fold)
            if all({example.impossible for example in side} == {True, False} for side in (training, held_out)):
                return training, held_out
        return examples, []

    def _spans(self, rows: Any, top_k: int, dataset: str | None, layout: Layout | None = None) -> list[list[Span]]:
        examples = list(questions_in(table_of_python(rows), layout or Layout(), labels="ignored"))
        if not self._learner.has_output_layer:
            raise InputError("this encoder has no trained span head; call adapt() first, or load a QA model")
        outputs = logits_by_example(self._learner, self._task.features(examples), dataset)
        return [self._task.answers(example, *output, top_k) for example, output in zip(examples, outputs, strict=True)]
