"""The public class for classification."""

import os
import time
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from robustqa.api import for_model, load_model, recipe_of, resolve
from robustqa.api.model import Model, adapt
from robustqa.api.settings import AdaptSettings
from robustqa.errors import InputError
from robustqa.meta.inference import logits_by_example
from robustqa.meta.learner import Learner
from robustqa.tasks.classification.reading import examples_from_texts, require_two_classes
from robustqa.tasks.classification.task import ClassificationTask


@dataclass(eq=False, repr=False)
class Classifier(Model, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier of texts, or of (first, second) pairs, that learns from a few examples of each class.

    Every `fit` starts again from `model`. The other parameters are the flags of the same names; None is the default.
    After `fit`, `recipe_` holds the settings that it used, and `verdict_` the held-out check if `check` is set.
    """

    model: str | os.PathLike[str] | None = None
    _: KW_ONLY
    preset: str | Sequence[str] | None = None
    config: str | os.PathLike[str] | None = None
    check: bool = False
    head: str | None = None
    lr: float | None = None
    head_lr: float | None = None
    num_epochs: int | None = None
    max_steps: int | None = None
    batch_size: int | None = None
    train_layers: int | None = None
    triplet_weight: float | None = None
    text_vector: str | None = None
    max_length: int | None = None
    seed: int = 42
    device: str = "auto"
    precision: str = "auto"

    @classmethod
    def from_pretrained(cls, name_or_folder: str | os.PathLike[str] | None = None, **parameters: Any) -> Self:
        """From a hub name, a checkpoint or a run folder. One that holds a trained head can predict at once."""
        classifier = cls(name_or_folder, **parameters)
        learner = load_model(classifier._settings())
        if learner.has_output_layer:
            classifier._keep(learner)
        return classifier

    def fit(self, texts: Any, labels: Any) -> Self:
        if labels is None:
            raise InputError("labels: expected a list, not None")
        examples = examples_from_texts(texts, labels)
        require_two_classes("", examples)
        learner = load_model(settings := self._settings())
        settings = for_model(settings, learner, len(examples))
        _, self.verdict_ = adapt(learner, "examples", examples, settings, time.monotonic())
        self.recipe_ = recipe_of(settings)
        self._keep(learner)
        return self

    def predict_proba(self, texts: Any) -> NDArray[np.float64]:
        """[texts, classes], in the order of `classes_`."""
        learner = self._trained()
        task = cast(ClassificationTask, learner.task)
        outputs = logits_by_example(learner, task.features(examples_from_texts(texts)))
        return np.array([task.probabilities(logits).numpy() for _, logits in outputs]).reshape(-1, len(task.labels))

    def predict(self, texts: Any) -> NDArray[Any]:
        chosen = self.predict_proba(texts).argmax(1)
        return self.classes_[chosen]

    def score(self, texts: Any, labels: Any, sample_weight: Any = None) -> float:
        """Accuracy. scikit-learn's own refuses labels of mixed types."""
        examples = examples_from_texts(texts, labels)
        pairs = zip(examples, self.predict([example.texts for example in examples]).tolist(), strict=True)
        return float(np.average([example.label == label for example, label in pairs], weights=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.one_d_array = True, True
        return tags

    def _settings(self) -> AdaptSettings:
        defaults = Classifier().get_params()
        given = {name: value for name, value in self.get_params().items() if value not in (None, defaults.get(name))}
        return resolve(AdaptSettings, given | {"task": "classification", "check": self.check})

    def _keep(self, learner: Learner) -> None:
        self._learner = learner
        labels = cast(ClassificationTask, learner.task).labels
        # NumPy would turn a mix of numbers and strings into strings.
        self.classes_ = np.array(labels, dtype=object if len(set(map(type, labels))) > 1 else None)

    def _trained(self) -> Learner:
        if not hasattr(self, "_learner"):
            raise NotFittedError("this classifier has no classes yet; call fit() first")
        return self._learner
