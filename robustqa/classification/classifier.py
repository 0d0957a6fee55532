"""The public class for classification."""

import os
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from robustqa.classification.options import ClassificationOptions
from robustqa.classification.recipes import ENCODER, QUICK_OPTIONS, quick_recipe
from robustqa.classification.task import ClassificationTask
from robustqa.data.json_files import validated
from robustqa.data.texts import examples_from_texts, require_two_classes
from robustqa.encoder.hardware import Hardware
from robustqa.errors import InputError
from robustqa.meta.inference import logits_by_example
from robustqa.meta.learner import Learner
from robustqa.training.checkpoint import load_learner, save_learner
from robustqa.training.fitting import fit
from robustqa.training.settings import Recipe


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier of texts, or of (first, second) pairs, that learns from a few examples of each class.

    Every `fit` starts again from `model`. The other parameters are the flags of the same names; None is the default.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = ENCODER,
        *,
        lr: float | None = None,
        head_lr: float | None = None,
        num_epochs: int | None = None,
        max_steps: int | None = None,
        batch_size: int | None = None,
        train_layers: int | None = None,
        triplet_weight: float | None = None,
        text_vector: str | None = None,
        max_length: int | None = None,
        seed: int = 42,
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        self.model, self.lr, self.head_lr = model, lr, head_lr
        self.num_epochs, self.max_steps, self.batch_size = num_epochs, max_steps, batch_size
        self.train_layers, self.triplet_weight, self.text_vector = train_layers, triplet_weight, text_vector
        self.max_length, self.seed, self.device, self.precision = max_length, seed, device, precision

    @classmethod
    def from_pretrained(cls, name_or_folder: str | os.PathLike[str], **parameters: Any) -> Self:
        """From a hub name, a checkpoint or a run folder. One that holds a trained head can predict at once."""
        classifier = cls(name_or_folder, **parameters)
        learner = classifier._load()
        if learner.has_output_layer:
            classifier._keep(learner)
        return classifier

    def fit(self, texts: Any, labels: Any) -> Self:
        if labels is None:
            raise InputError("labels: expected a list, not None")
        examples = examples_from_texts(texts, labels)
        require_two_classes("", examples)
        given = self._given(Recipe)
        validated(given, Recipe, "Classifier")
        learner = self._load()
        recipe = Recipe(**(quick_recipe(learner.leopard is not None, len(examples)) | given))
        fit(learner, "examples", examples, recipe)
        learner.encoder.train_only(None)  # lets go of the frozen layers' cached outputs
        self._keep(learner)
        return self

    def predict_proba(self, texts: Any) -> NDArray[np.float64]:
        """[texts, classes], in the order of `classes_`."""
        learner, task = self._fitted()
        outputs = logits_by_example(learner, task.features(examples_from_texts(texts)))
        return np.array([task.probabilities(logits).numpy() for _, logits in outputs]).reshape(-1, len(task.labels))

    def predict(self, texts: Any) -> NDArray[Any]:
        chosen = self.predict_proba(texts).argmax(1)
        return self.classes_[chosen]

    def score(self, texts: Any, labels: Any, sample_weight: Any = None) -> float:
        """Accuracy. scikit-learn's own refuses labels of mixed types."""
        examples = examples_from_texts(texts, labels)
        predicted = self.predict(
            [held.first if held.second is None else (held.first, held.second) for held in examples]
        )
        right = [held.label == label for held, label in zip(examples, predicted.tolist(), strict=True)]
        return float(np.average(right, weights=sample_weight))

    def save_pretrained(self, folder: str | os.PathLike[str], *, only_changes: bool = False) -> None:
        """`only_changes` keeps just what differs from `model`, with its name and revision."""
        save_learner(self._fitted()[0], Path(folder), only_changes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.one_d_array = True, True
        return tags

    def _given(self, settings: Any) -> dict[str, Any]:
        parameters = self.get_params().items()
        return {name: value for name, value in parameters if name in settings.model_fields and value is not None}

    def _load(self) -> Learner:
        source = self.model if isinstance(self.model, str) else Path(self.model)
        options = self._given(ClassificationOptions) | QUICK_OPTIONS
        return load_learner(source, ClassificationTask, Hardware.choose(self.device, self.precision), options)

    def _keep(self, learner: Learner) -> None:
        self._learner = learner
        labels = self._fitted()[1].labels
        # NumPy would turn a mix of numbers and strings into strings.
        self.classes_ = np.array(labels, dtype=object if len(set(map(type, labels))) > 1 else None)

    def _fitted(self) -> tuple[Learner, ClassificationTask]:
        learner = getattr(self, "_learner", None)
        if learner is None:
            raise NotFittedError("this classifier has no classes yet; call fit() first")
        return learner, learner.task
