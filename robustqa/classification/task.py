"""Classification as a task of the core."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModel, PreTrainedTokenizerBase

from robustqa.classification.episodes import Datasets, association_task, class_pair_task
from robustqa.classification.heads import fit_logistic, merged, nearest_prototype, rows_as_written
from robustqa.classification.options import MAX_LENGTH, ClassificationOptions
from robustqa.classification.rows import RowMaker, TextRow
from robustqa.data.cases import Case
from robustqa.data.json_files import validated
from robustqa.data.records import Label, TextExample
from robustqa.encoder.batching import pad, token_mask
from robustqa.errors import InputError
from robustqa.meta.features import NO_CLASS, Features
from robustqa.meta.hooks import Hooks, RowsAndLogits
from robustqa.meta.task import Output, Prediction
from robustqa.meta.triplet import triplet_loss

log = logging.getLogger(__name__)

_UNSAID = {"text_vector": "balanced", "triplet_weight": 0.0, "head_form": "rows"}


@dataclass(frozen=True)
class Choice:
    label: Label
    score: float

    @property
    def text(self) -> str:
        return str(self.label)


class ClassificationTask(Hooks):
    """`labels` is the sorted union of the training datasets' labels, and every head has a row for each."""

    name: ClassVar[str] = "classification"
    metrics: ClassVar[tuple[str, ...]] = ("accuracy", "macro_f1")
    selection_metric: ClassVar[str] = "accuracy"
    stock_class: ClassVar[Any] = AutoModel
    stock_head: ClassVar[str] = "none"  # stock classifiers read [CLS] through layers that differ by model

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, options: ClassificationOptions, labels: Sequence[Label] = ()
    ) -> None:
        self.tokenizer, self.options, self.labels = tokenizer, options, tuple(labels)
        self._row_maker = RowMaker(tokenizer, options.max_length or MAX_LENGTH)

    @classmethod
    def create(cls, tokenizer: PreTrainedTokenizerBase, model_max_length: int, options: Mapping[str, Any]) -> Self:
        given = _UNSAID | {"max_length": min(MAX_LENGTH, model_max_length)} | dict(options)
        labels: Any = given.pop("labels", ())
        checked = validated(given, ClassificationOptions, "")
        if (checked.max_length or 0) > model_max_length:
            raise InputError(f"--max-length {checked.max_length}: the encoder takes at most {model_max_length} tokens")
        return cls(tokenizer, checked, labels)

    def saved_options(self) -> dict[str, Any]:
        return self.options.model_dump(include={"max_length", *_UNSAID}) | {"labels": list(self.labels)}

    def adopt(self, examples: Sequence[TextExample], generated: bool) -> bool:
        """A plain layer cannot sit under generated heads, whose classes change with each episode."""
        found = {example.label for example in examples if example.label is not None}
        before, self.labels = self.labels, tuple(sorted(found, key=lambda label: (isinstance(label, str), label)))
        return generated or before != self.labels

    def can_predict(self, examples: Sequence[TextExample]) -> bool:
        return NO_CLASS not in self._classes(examples)

    def guess(self, training: Sequence[TextExample]) -> Choice:
        ((label, count),) = Counter(held.label for held in training if held.label is not None).most_common(1)
        return Choice(label, count / len(training))

    def stratum(self, example: TextExample) -> str:
        return str(example.label)

    def output_count(self) -> int:
        return len(self.labels)

    def generator_width(self, projection_width: int) -> int:
        return projection_width + 1

    def features(self, examples: Sequence[TextExample], cache: str = "off") -> Features[TextRow]:
        """Never cached: short texts are tokenised as fast as a cache is read."""
        classes = self._classes(examples)
        unknown = Counter(
            held.label for held, index in zip(examples, classes, strict=True) if held.labelled and index == NO_CLASS
        )
        if unknown and self.labels:
            named = ", ".join(map(repr, list(unknown)[:5]))
            log.warning("%d examples count as errors: the model lacks their label, such as %s", unknown.total(), named)
        groups = np.array([example.group for example in examples], dtype=np.int64)
        rows = self._row_maker.rows(examples, classes)
        return Features(rows.__getitem__, np.arange(len(rows)), groups, np.array(classes, dtype=int))

    def draw_tasks(self, datasets: Datasets, count: int, rng: np.random.Generator) -> list[Features[TextRow]]:
        return [
            association_task(datasets, self.options.association_datasets, rng)
            if rng.random() < self.options.association_share
            else class_pair_task(datasets, rng)
            for _ in range(count)
        ]

    def vectors(self, hidden: Tensor, rows: Sequence[TextRow]) -> Tensor:
        """[tokens, width] to [rows, width]."""
        types = pad([row.type_ids for row in rows], 0, hidden.device)
        mask = token_mask(rows, hidden.device)
        weights = self._token_weights(mask.to(hidden), types.to(hidden))[mask]
        return torch.block_diag(*weights[None].split([len(row) for row in rows], 1)) @ hidden

    def padded_vectors(self, hidden: Tensor, mask: Tensor, types: Tensor) -> Tensor:
        return (self._token_weights(mask.to(hidden), types.to(hidden))[..., None] * hidden).sum(1)

    def _token_weights(self, mask: Tensor, types: Tensor) -> Tensor:
        """[rows, length], each row summing to one."""
        weights = mask
        if self.options.text_vector == "cls":
            weights = mask * (mask.cumsum(1) == 1)
        elif self.options.text_vector == "balanced":
            first, second = (part / part.sum(1, keepdim=True).clamp(min=1) for part in (mask - types, types))
            weights = first + second
        return weights / weights.sum(1, keepdim=True)

    def members(self, rows: Sequence[TextRow]) -> Tensor:
        count = max(len(self.labels), self.options.association_datasets)
        return torch.arange(count)[:, None] == torch.tensor([row.label for row in rows])

    def write_head(self, pooled: Tensor) -> Tensor:
        return (nearest_prototype if self.options.head_form == "prototypes" else rows_as_written)(pooled)

    def default_head(self, heads: Sequence[Tensor]) -> Tensor:
        return merged(heads)

    def start_plain_head(self, layer: nn.Linear, encode: Callable[[], tuple[Tensor, Sequence[TextRow]]]) -> None:
        if self.options.plain_head_start == "logistic":
            vectors, rows = encode()
            fit_logistic(layer, vectors, [row.label for row in rows])

    def logits(self, projected: Tensor, head: Tensor) -> Tensor:
        return functional.linear(projected, head[:, :-1], head[:, -1])

    @property
    def couples_rows(self) -> bool:
        return bool(self.options.triplet_weight)

    def losses(self, output: Output, rows: Sequence[TextRow]) -> Tensor:
        """[rows], whose mean is the mixed loss."""
        classes = torch.tensor([row.label for row in rows], device=output.logits.device)
        entropy = functional.cross_entropy(output.logits, classes, reduction="none", ignore_index=NO_CLASS)
        weight = self.options.triplet_weight
        if not weight or output.projected is None:
            return entropy
        return weight * triplet_loss(output.projected, classes) + (1 - weight) * entropy

    def split_logits(self, logits: Tensor, rows: Sequence[TextRow]) -> Sequence[Tensor]:
        return logits.unbind()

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

    def show(self, example: TextExample, prediction: Prediction) -> str:
        case = self.explain(example, prediction)
        return f"Text: {case.text}\nLabel: {case.gold}\nPrediction: {case.predicted}"

    def _classes(self, examples: Sequence[TextExample]) -> list[int]:
        """A CSV's "1" stands for a JSON file's 1, unless both are labels."""
        by_text = {str(label): index for index, label in enumerate(self.labels)}
        exact: dict[Label | None, int] = {label: index for index, label in enumerate(self.labels)}
        return [
            exact.get(held.label, by_text.get(str(held.label), NO_CLASS)) if held.labelled else NO_CLASS
            for held in examples
        ]
