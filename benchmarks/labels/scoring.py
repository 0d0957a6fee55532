"""One system on one label set."""

import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer

from benchmarks.harness import encodings_remembered
from benchmarks.labels.data import SCORED, Examples, draw, split, texts_of
from robustqa import Classifier
from robustqa.tasks.classification.solving import text_vectors

SHOTS, DRAWS, BINS, STRENGTHS, MULTI_LABEL_ROWS = (1, 4, 8, 16), 3, 10, (1, 10, 100), (100, 500)
Figures = dict[str, list[float]]


class Result(BaseModel):
    """`figures` has a value for each draw, under a name such as "accuracy 8", whose number is k."""

    system: str
    set: str
    figures: Figures
    hardware: str = ""


class Runner:
    """With `references`, also logistic regression and the nearest row, on the model's own sentence vectors."""

    def __init__(self, model: str | None, references: bool) -> None:
        self._classifier, self._references = Classifier.from_pretrained(model, solver="ridge"), references
        self._learner = self._classifier._loaded(self._classifier._settings())

    def remembering(self) -> AbstractContextManager[Any]:
        return encodings_remembered(self._learner.encoder, {})

    def accuracy(self, examples: Examples, other: Examples) -> Figures:
        (pools, scored), figures = split(examples), Figures()
        truth = np.array([each.label for each in scored])
        for k, seed in ((k, seed) for k in SHOTS for seed in range(DRAWS)):
            support = draw(pools, k, seed)
            chances = self._fit(support).predict_proba(texts_of(scored))
            sure, right = chances.max(1), self._classifier.classes_[chances.argmax(1)] == truth
            found = {
                "accuracy": 100 * right.mean(),
                "ECE": _error(sure, right),
                "overconfidence": (sure - right).mean(),
            }
            found["ECE by chance"] = _error(sure, np.random.default_rng(seed).random(len(sure)) < sure)
            known = self._references and (self._vectors(support), [each.label for each in support])
            for strength in STRENGTHS if known else ():
                with warnings.catch_warnings(action="ignore"):  # that there are many classes for so few rows
                    model = LogisticRegression(C=strength, max_iter=500).fit(*known or ())
                found[f"logistic {strength}"] = 100 * model.score(self._vectors(scored), truth)
            for name, value in found.items():
                figures.setdefault(f"{name} {k}", []).append(value)
        # Another set's classes stand for this one's, as far as they go, and then again.
        texts = [each for pool in split(other)[0][: len(pools)] for each in pool[:4]] * len(pools)
        wrong = [replace(text, label=own.label) for text, own in zip(texts, draw(pools, 4, 0), strict=False)]
        return figures | {"other support 4": [100 * self._fit(wrong).score(texts_of(scored), truth)]}

    def scope(self, examples: Examples, unrelated: Examples) -> Figures:
        """AUROC with eight examples of half the classes."""
        (pools, scored), figures = split(examples), Figures()
        support = draw(pools[::2], 8, 0)
        inside, fitted = [each for each in scored if each.label in {own.label for own in support}], self._fit(support)
        for name, outside in {
            "held-out": [each for each in scored if each not in inside],
            "unrelated": unrelated,
        }.items():
            both, truth = [*inside, *outside], [1] * len(inside) + [0] * len(outside)
            figures[f"AUROC, {name}"] = [roc_auc_score(truth, fitted.in_scope_score(texts_of(both)))]
            if self._references:
                nearest = (self._vectors(both) @ self._vectors(support).T).max(1)
                figures[f"AUROC, {name}, by the nearest row"] = [roc_auc_score(truth, nearest)]
        return figures

    def multi_label(self, examples: Examples) -> Figures:
        """The reference gets the best of its strengths and class weights on the scored rows."""
        marks, scored, figures = (
            MultiLabelBinarizer().fit([own.labels for own in examples]),
            examples[-2 * SCORED :],
            {},
        )
        for rows in MULTI_LABEL_ROWS:
            support = examples[:rows]
            known, truth = (marks.transform([each.labels for each in side]) for side in (support, scored))
            ours = marks.transform(self._fit(support).predict(texts_of(scored)))
            figures[f"micro-F1 from {rows} rows"] = [100 * f1_score(truth, ours, average="micro")]
            if self._references:
                ways = (LogisticRegression(C=C, class_weight=own) for C in STRENGTHS for own in (None, "balanced"))
                with warnings.catch_warnings(action="ignore"):  # that a label is in none of the rows
                    fits = [OneVsRestClassifier(way).fit(self._vectors(support), known) for way in ways]
                best = max(f1_score(truth, own.predict(self._vectors(scored)), average="micro") for own in fits)
                figures[f"micro-F1 from {rows} rows, by logistic regression"] = [100 * best]
        return figures

    def _fit(self, support: Examples) -> Classifier:
        return self._classifier.fit(texts_of(support), [each.label for each in support])

    def _vectors(self, examples: Examples) -> NDArray[Any]:
        """The last layer's, as sentence-transformers gives them."""
        return text_vectors(self._learner, examples)[:, -self._learner.encoder.width :].numpy()


def _error(sure: NDArray[Any], right: Sequence[bool] | NDArray[Any]) -> float:
    return abs(np.bincount((BINS * sure).astype(int), sure - right)).sum() / len(sure)
