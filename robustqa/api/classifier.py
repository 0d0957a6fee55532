"""The public class for classification."""

import os
import time
from collections.abc import Iterable, Sequence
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
from robustqa.api.solving import solves
from robustqa.errors import InputError
from robustqa.meta.inference import logits_by_example
from robustqa.meta.learner import Learner
from robustqa.meta.task import RowsAndLogits
from robustqa.tasks.classification.examples import TextExample
from robustqa.tasks.classification.memory import Neighbour, in_scope_scores, nearest
from robustqa.tasks.classification.reading import examples_from_texts, named_classes, require_two_classes
from robustqa.tasks.classification.solving import recalled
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
    solver: str | None = None
    head: str | None = None
    lr: float | None = None
    head_lr: float | None = None
    num_epochs: int | None = None
    max_steps: int | None = None
    batch_size: int | None = None
    train_layers: int | None = None
    triplet_weight: float | None = None
    text_vector: str | None = None
    prompt: str | None = None
    max_length: int | None = None
    seed: int = 42
    device: str = "auto"
    precision: str = "auto"

    @classmethod
    def from_pretrained(cls, name_or_folder: str | os.PathLike[str] | None = None, **parameters: Any) -> Self:
        """From a hub name, a checkpoint or a run folder. One that holds a trained head can predict at once."""
        classifier = cls(name_or_folder, **parameters)
        learner = classifier._loaded(classifier._settings())
        if learner.has_output_layer:
            classifier._keep(learner)
        return classifier

    def fit(self, X: Any = None, y: Any = None, *, texts: Any = None, labels: Any = None, classes: Any = None) -> Self:
        """`X` is the texts and `y` their labels, by either name. Lists of labels make the task multi-label.

        `classes` lists labels that need no example, or maps labels to descriptions.
        """
        texts, labels = _either(X, texts), _either(y, labels)
        if labels is None:
            raise InputError("labels: expected a list; fit requires y to be passed, but the target y is None")
        examples = examples_from_texts(texts, labels)
        named = named_classes(classes)
        if not named:
            require_two_classes("", examples)
        learner = self._loaded(settings := self._settings(bool(named)))
        settings = for_model(settings, learner, examples)
        if not solves(settings):
            del self._start
        _, self.verdict_ = adapt(learner, "examples", examples, settings, time.monotonic(), named)
        self.recipe_ = recipe_of(settings)
        self._keep(learner)
        return self

    def predict_proba(self, X: Any = None, *, texts: Any = None) -> NDArray[np.float64]:
        """[texts, classes], in the order of `classes_`."""
        chances = [self._task.probabilities(*output) for _, output in self._outputs(_either(X, texts))]
        return np.array(chances, dtype=np.float64).reshape(-1, len(self.classes_))

    def predict(self, X: Any = None, *, texts: Any = None) -> Any:
        """An array of labels. For a multi-label task, a list of labels for each text."""
        found: list[Any] = [
            self._task.predict(each, *output).label for each, output in self._outputs(_either(X, texts))
        ]
        return list(map(list, found)) if self._task.multi_label else np.array(found, dtype=self.classes_.dtype)

    def score(
        self, X: Any = None, y: Any = None, sample_weight: Any = None, *, texts: Any = None, labels: Any = None
    ) -> float:
        """Accuracy. scikit-learn's own refuses labels of mixed types."""
        examples = examples_from_texts(_either(X, texts), _either(y, labels))
        found = self.predict([example.texts for example in examples])
        pairs = zip(examples, found if self._task.multi_label else found[:, None].tolist(), strict=True)
        return float(np.average([set(example.labels) == set(own) for example, own in pairs], weights=sample_weight))

    def in_scope_score(self, texts: Any) -> NDArray[np.float64]:
        """[texts]: higher for a text that belongs to any class. Under `in_scope_threshold_`, it is "none of these"."""
        return in_scope_scores(*recalled(self._trained(), examples_from_texts(texts))).double().numpy()

    def nearest(self, texts: Any, count: int = 3) -> list[list[Neighbour]]:
        """For each text, the training rows that are most like it."""
        return nearest(*recalled(self._trained(), examples_from_texts(texts)), count)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, True, False
        return tags

    @property
    def _task(self) -> ClassificationTask:
        return cast(ClassificationTask, self._trained().task)

    def _outputs(self, texts: Any) -> Iterable[tuple[TextExample, RowsAndLogits]]:
        task, examples = self._task, examples_from_texts(texts)
        task.review(examples)
        return zip(examples, logits_by_example(self._learner, task.features(examples)), strict=True)

    def _loaded(self, settings: AdaptSettings) -> Learner:
        """A fit that solves leaves the encoder as it was, so the next need not load it again."""
        start = getattr(self, "_start", None)
        if not (start and start[0] == dict(settings)):
            start = dict(settings), load_model(settings)
        self._start = start
        return start[1]

    def _settings(self, from_names: bool = False) -> AdaptSettings:
        defaults = Classifier().get_params()
        given = {name: value for name, value in self.get_params().items() if value not in (None, defaults.get(name))}
        given = {"solver": "ridge"} | given if from_names else given
        return resolve(AdaptSettings, given | {"task": "classification", "check": self.check})

    def _keep(self, learner: Learner) -> None:
        self._learner = learner
        labels, memory = self._task.labels, self._task.memory
        self.mislabelled_ = memory.mislabelled if memory else None
        self.in_scope_threshold_ = memory.in_scope_threshold if memory else None
        # NumPy would turn a mix of numbers and strings into strings.
        self.classes_ = np.array(labels, dtype=object if len(set(map(type, labels))) > 1 else None)

    def _trained(self) -> Learner:
        if not hasattr(self, "_learner"):
            raise NotFittedError("this classifier has no classes yet; call fit() first")
        return self._learner


def _either(first: Any, second: Any) -> Any:
    return second if first is None else first
