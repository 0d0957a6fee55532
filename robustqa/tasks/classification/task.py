"""Classification as a task of the core."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import PreTrainedTokenizerBase

from robustqa.data import Case, validated
from robustqa.encoder.pooling import WholeRow
from robustqa.heads.forms import ABSENT, Classes, Prototypes, Rows
from robustqa.heads.head import NAMES, Output
from robustqa.heads.logistic import fit_logistic, fit_logistic_each
from robustqa.meta.episodes import Episode
from robustqa.meta.features import NO_CLASS, Features, Tasks
from robustqa.meta.task import Prediction, Task
from robustqa.runtime.labels import Choice, Labelling
from robustqa.tasks.classification.episodes import association_task, class_pair_task, draw_sheet
from robustqa.tasks.classification.examples import TextExample, name_texts, spelling
from robustqa.tasks.classification.memory import Memory
from robustqa.tasks.classification.rows import TextRow
from robustqa.tasks.classification.sentence_models import sentence_options
from robustqa.tasks.classification.spec import MAX_LENGTH, ClassificationOptions
from robustqa.tasks.classification.triplet import triplet_loss

log = logging.getLogger(__name__)

_UNSAID = {"text_vector": "balanced", "triplet_weight": 0.0, "head_form": "rows", "prompt": ""}
_NAMELESS_SHARE = 0.15  # of episodes


class ClassificationTask(Labelling, Task):
    """`labels` is the sorted union of the training datasets' labels, and every head has a row for each."""

    metrics = ("accuracy", "macro_f1")
    selection_metric = "accuracy"

    def __init__(self, tokenizer: PreTrainedTokenizerBase, model_max_length: int, options: Mapping[str, Any]) -> None:
        given = _UNSAID | dict(options)
        learned = {"labels": given.pop("labels", ()), "multi_label": given.pop("multi_label", False)}
        learned["threshold"] = validated(given.pop("threshold", 0.5), float, "threshold")
        self.memory = validated(given.pop("memory"), Memory, "memory") if "memory" in given else None
        middle = given.pop("middle_layer", given.get("solver") == "ridge" and not learned["labels"])
        self.tokenizer, self.options = tokenizer, validated(given, ClassificationOptions, "")
        length = self.options.length_within(model_max_length, MAX_LENGTH)
        super().__init__(tokenizer, dict(self.options) | learned | {"max_length": length})
        self.pooling = WholeRow(self.options.text_vector, self.solves, bool(middle))
        self.usual_head = "ridge" if self.solves else "leopard"
        self.couples_rows = bool(self.options.triplet_weight)
        self.form = Prototypes() if self.options.head_form == "prototypes" else Classes() if self.solves else Rows()

    @classmethod
    def options_of(cls, source: str) -> dict[str, Any]:
        return sentence_options(source)

    def saved_options(self) -> dict[str, Any]:
        options = self.options.model_dump(include=set(_UNSAID))
        return (
            options
            | {"max_length": self.max_length, "labels": list(self.labels)}
            | ({"multi_label": True} if self.multi_label else {})
            | ({"middle_layer": True} if self.pooling.reads_middle else {})
            | ({"solver": "ridge", "threshold": self.threshold} if self.solves else {})
            | ({"memory": self.memory.model_dump()} if self.memory else {})
        )

    def choose_outputs(self, examples: Sequence[TextExample], generated: bool) -> bool:
        """A plain layer cannot sit under generated heads, whose classes change with each episode."""
        before, found = (self.labels, self.multi_label), {label for example in examples for label in example.labels}
        self.labels = tuple(sorted(found, key=lambda label: (isinstance(label, str), label)))
        self.memory = None
        self.multi_label = any(isinstance(example.label, tuple) for example in examples)
        return generated or before != (self.labels, self.multi_label)

    def guess(self, training: Sequence[TextExample], has_output_layer: bool) -> tuple[str, Choice] | None:
        alike = self.multi_label or not any(isinstance(example.label, tuple) for example in training)
        if has_output_layer and alike and NO_CLASS not in chain(*self._classes(training)):
            return None
        ((label, count),) = Counter(each.label for each in training if each.label is not None).most_common(1)
        return "the majority class", Choice(label, count / len(training))

    def output_count(self) -> int:
        return len(self.labels)

    def features(self, examples: Sequence[TextExample], cache: str = "off") -> Features[TextRow]:
        """Never cached: short texts are tokenised as fast as a cache is read."""
        classes = self._classes(examples)
        unknown = Counter(each.label for each, own in zip(examples, classes, strict=True) if NO_CLASS in own)
        del unknown[None]
        if unknown and self.labels:
            named = ", ".join(map(repr, list(unknown)[:5]))
            log.warning("%d examples count as errors: the model lacks their label, such as %s", unknown.total(), named)
        counts = Counter(chain(*classes))
        classes = [sorted(own, key=counts.__getitem__) for own in classes]  # sampling knows a text by its rarest label
        groups = np.array([example.group for example in examples], dtype=np.int64)
        windows = [
            [TextRow(row.input_ids, row.type_ids, label, tuple(others)) for row in rows]
            for rows, (label, *others) in zip(self.cut(examples), classes, strict=True)
        ]
        rows, owners = list(chain(*windows)), np.repeat(np.arange(len(windows)), list(map(len, windows)))
        return Features(rows.__getitem__, owners, groups[owners], np.array([row.label for row in rows], dtype=int))

    def draw_tasks(self, datasets: Tasks, count: int, rng: np.random.Generator) -> list[Features[TextRow]]:
        if self.solves:
            return super().draw_tasks(datasets, count, rng)
        return [
            association_task(datasets, self.options.association_datasets, rng)
            if rng.random() < self.options.association_share
            else class_pair_task(datasets, rng)
            for _ in range(count)
        ]

    def episode(self, task: Features[TextRow], batch_size: int, inner_steps: int, rng: np.random.Generator) -> Episode:
        """For the solver, a small sheet as a user would bring it, with its labels' names."""
        if not self.solves:
            return super().episode(task, batch_size, inner_steps, rng)
        support, query = draw_sheet(task, batch_size, rng)
        named = name_texts([self.labels[at] for at in sorted({row.label for row in support})])
        names = self.features(named).by_example() if rng.random() >= _NAMELESS_SHARE and named else ()
        first = [*support, *(replace(rows[0], is_name=True) for rows in names)]
        return Episode([*first], [[*support]] * inner_steps, [*query])

    def targets(self, rows: Sequence[TextRow]) -> Tensor:
        targets = -torch.ones(len(rows), max(len(self.labels), self.options.association_datasets))
        for target, row in zip(targets, rows, strict=True):
            target[[label for label in (row.label, *row.others) if label != NO_CLASS]] = NAMES if row.is_name else 1
        return targets

    def start_plain_head(self, layer: nn.Linear, encode: Callable[[], tuple[Tensor, Sequence[TextRow]]]) -> None:
        if self.options.plain_head_start == "logistic":
            vectors, rows = encode()
            if self.multi_label:
                fit_logistic_each(layer, vectors, self.targets(rows) > 0)
            else:
                fit_logistic(layer, vectors, [row.label for row in rows])

    def losses(self, output: Output, rows: Sequence[TextRow]) -> Tensor:
        """[rows], whose mean is the mixed loss."""
        classes = torch.tensor([row.label for row in rows], device=output.logits.device)
        if self.multi_label:
            wanted = (self.targets(rows)[:, : output.logits.shape[1]] > 0).to(output.logits)
            each = functional.binary_cross_entropy_with_logits(output.logits, wanted, reduction="none")
            entropy = (each * (output.logits > ABSENT / 2)).sum(1)
        else:
            entropy = functional.cross_entropy(output.logits, classes, reduction="none", ignore_index=NO_CLASS)
        weight = self.options.triplet_weight
        if not weight or output.projected is None:
            return entropy
        return weight * triplet_loss(output.projected, classes) + (1 - weight) * entropy

    def score(self, examples: Sequence[TextExample], predictions: Sequence[Any]) -> dict[str, float]:
        """Accuracy wants all of a text's labels, and no other."""
        from sklearn.metrics import f1_score
        from sklearn.preprocessing import MultiLabelBinarizer

        sets = [
            each.label if isinstance(each.label, tuple) else [each.label]
            for each in (*self._golds(examples), *predictions)
        ]
        marks = MultiLabelBinarizer().fit_transform([list(map(str, own)) for own in sets])
        gold, predicted = np.split(marks, 2)
        each = f1_score(gold, predicted, average=None if marks.shape[1] > 1 else "binary", zero_division=0)
        return {"accuracy": 100 * float((gold == predicted).all(1).mean()), "macro_f1": 100 * float(np.mean(each))}

    def credit(self, example: TextExample, prediction: Prediction) -> float:
        return 100.0 * (prediction.text == self._golds([example])[0].text)

    def explain(self, example: TextExample, prediction: Prediction) -> Case:
        text = example.first if example.second is None else f"{example.first}\n\n{example.second}"
        return Case(text=text, gold=self._golds([example])[0].text, predicted=prediction.text, categorical=True)

    def _classes(self, examples: Sequence[TextExample]) -> list[list[int]]:
        """Another spelling stands for a label of the model's, unless it is one itself."""
        loose = {spelling(label): index for index, label in enumerate(self.labels)}
        exact = {label: index for index, label in enumerate(self.labels)}
        found = ([exact.get(own, loose.get(spelling(own), NO_CLASS)) for own in each.labels] for each in examples)
        return [own or [NO_CLASS] for own in found]

    def _golds(self, examples: Sequence[TextExample]) -> list[Choice]:
        """The examples' labels, as the model spells them."""
        pairs = (
            zip(each.labels, own, strict=False) for each, own in zip(examples, self._classes(examples), strict=True)
        )
        return [Choice(tuple(label if at == NO_CLASS else self.labels[at] for label, at in own), 1) for own in pairs]
