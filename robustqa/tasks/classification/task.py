"""Classification as a task of the core."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import PreTrainedTokenizerBase

from robustqa.data import Case, validated
from robustqa.encoder.pooling import WholeRow
from robustqa.encoder.pretrained import text_only_tokenizer
from robustqa.heads.forms import Prototypes, Rows
from robustqa.heads.head import Output, fit_logistic
from robustqa.meta.features import NO_CLASS, Features, Tasks
from robustqa.meta.task import Prediction, RowsAndLogits, Task
from robustqa.tasks.classification.episodes import association_task, class_pair_task
from robustqa.tasks.classification.examples import Label, TextExample
from robustqa.tasks.classification.rows import TextRow, text_rows
from robustqa.tasks.classification.spec import MAX_LENGTH, ClassificationOptions
from robustqa.tasks.classification.triplet import triplet_loss

log = logging.getLogger(__name__)

_UNSAID = {"text_vector": "balanced", "triplet_weight": 0.0, "head_form": "rows"}


@dataclass(frozen=True)
class Choice:
    label: Label
    score: float

    @property
    def text(self) -> str:
        return str(self.label)


class ClassificationTask(Task):
    """`labels` is the sorted union of the training datasets' labels, and every head has a row for each."""

    name = "classification"
    metrics = ("accuracy", "macro_f1")
    selection_metric = "accuracy"

    def __init__(self, tokenizer: PreTrainedTokenizerBase, model_max_length: int, options: Mapping[str, Any]) -> None:
        given = _UNSAID | dict(options)
        labels: Any = given.pop("labels", ())
        self.labels: tuple[Label, ...] = tuple(labels)
        self.tokenizer, self.options = tokenizer, validated(given, ClassificationOptions, "")
        self.max_length = self.options.length_within(model_max_length, MAX_LENGTH)
        self.pooling, self.couples_rows = WholeRow(self.options.text_vector), bool(self.options.triplet_weight)
        self.form = Prototypes() if self.options.head_form == "prototypes" else Rows()
        self._tokenizer = text_only_tokenizer(tokenizer)
        self._tokenizer.enable_truncation(self.max_length)

    def saved_options(self) -> dict[str, Any]:
        options = self.options.model_dump(include=set(_UNSAID))
        return options | {"max_length": self.max_length, "labels": list(self.labels)}

    def choose_outputs(self, examples: Sequence[TextExample], generated: bool) -> bool:
        """A plain layer cannot sit under generated heads, whose classes change with each episode."""
        found = {example.label for example in examples if example.label is not None}
        before, self.labels = self.labels, tuple(sorted(found, key=lambda label: (isinstance(label, str), label)))
        return generated or before != self.labels

    def guess(self, training: Sequence[TextExample], has_output_layer: bool) -> tuple[str, Choice] | None:
        if has_output_layer and NO_CLASS not in self._classes(training):
            return None
        ((label, count),) = Counter(each.label for each in training if each.label is not None).most_common(1)
        return "the majority class", Choice(label, count / len(training))

    def output_count(self) -> int:
        return len(self.labels)

    def features(self, examples: Sequence[TextExample], cache: str = "off") -> Features[TextRow]:
        """Never cached: short texts are tokenised as fast as a cache is read."""
        classes = self._classes(examples)
        unknown = Counter(each.label for each, index in zip(examples, classes, strict=True) if index == NO_CLASS)
        del unknown[None]
        if unknown and self.labels:
            named = ", ".join(map(repr, list(unknown)[:5]))
            log.warning("%d examples count as errors: the model lacks their label, such as %s", unknown.total(), named)
        groups = np.array([example.group for example in examples], dtype=np.int64)
        rows = text_rows(self._tokenizer, examples, classes)
        return Features(rows.__getitem__, np.arange(len(rows)), groups, np.array(classes, dtype=int))

    def draw_tasks(self, datasets: Tasks, count: int, rng: np.random.Generator) -> list[Features[TextRow]]:
        return [
            association_task(datasets, self.options.association_datasets, rng)
            if rng.random() < self.options.association_share
            else class_pair_task(datasets, rng)
            for _ in range(count)
        ]

    def targets(self, rows: Sequence[TextRow]) -> Tensor:
        count = max(len(self.labels), self.options.association_datasets)
        return torch.where(torch.tensor([row.label for row in rows])[:, None] == torch.arange(count), 1.0, -1.0)

    def start_plain_head(self, layer: nn.Linear, encode: Callable[[], tuple[Tensor, Sequence[TextRow]]]) -> None:
        if self.options.plain_head_start == "logistic":
            vectors, rows = encode()
            fit_logistic(layer, vectors, [row.label for row in rows])

    def losses(self, output: Output, rows: Sequence[TextRow]) -> Tensor:
        """[rows], whose mean is the mixed loss."""
        classes = torch.tensor([row.label for row in rows], device=output.logits.device)
        entropy = functional.cross_entropy(output.logits, classes, reduction="none", ignore_index=NO_CLASS)
        weight = self.options.triplet_weight
        if not weight or output.projected is None:
            return entropy
        return weight * triplet_loss(output.projected, classes) + (1 - weight) * entropy

    def probabilities(self, logits: Sequence[Tensor]) -> Tensor:
        """[labels], from the logits of an example's one row."""
        return logits[0][: len(self.labels)].double().softmax(0)

    def predict(self, example: TextExample, rows: Sequence[TextRow], logits: Sequence[Tensor]) -> Choice:
        score, index = self.probabilities(logits).max(0)
        return Choice(self.labels[int(index)], float(score))

    def score(self, examples: Sequence[TextExample], predictions: Sequence[Prediction]) -> dict[str, float]:
        from sklearn.metrics import accuracy_score, f1_score

        pair = [str(example.label) for example in examples], [prediction.text for prediction in predictions]
        macro_f1 = f1_score(*pair, average="macro", zero_division=0)
        return {"accuracy": 100 * float(accuracy_score(*pair)), "macro_f1": 100 * float(macro_f1)}

    def credit(self, example: TextExample, prediction: Prediction) -> float:
        return 100.0 * (prediction.text == str(example.label))

    def candidates(self, example: TextExample, output: RowsAndLogits, count: int) -> list[dict[str, Any]]:
        scores, indices = self.probabilities(output[1]).sort(descending=True, stable=True)
        best = zip(indices[:count].tolist(), scores.tolist(), strict=False)
        return [{"label": self.labels[index], "score": score} for index, score in best if score]

    def explain(self, example: TextExample, prediction: Prediction) -> Case:
        text = example.first if example.second is None else f"{example.first}\n\n{example.second}"
        return Case(text=text, gold=str(example.label), predicted=prediction.text, categorical=True)

    def _classes(self, examples: Sequence[TextExample]) -> list[int]:
        """A CSV's "1" stands for a JSON file's 1, unless both are labels."""
        places: dict[Label, int] = {str(label): index for index, label in enumerate(self.labels)}
        places |= {label: index for index, label in enumerate(self.labels)}
        labels = (example.label for example in examples)
        return [NO_CLASS if own is None else places.get(own, places.get(str(own), NO_CLASS)) for own in labels]
