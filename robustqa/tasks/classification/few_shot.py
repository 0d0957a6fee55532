"""The methods that the benchmark compares. Each fits on a split and predicts the evaluation texts."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from robustqa.meta.inference import logits_by_example
from robustqa.meta.learner import Learner
from robustqa.tasks.classification.examples import TextExample
from robustqa.training.adapting.fitting import fit, restored_after
from robustqa.training.settings import Recipe

Examples = Sequence[TextExample]
Method = Callable[[Examples, Examples], list[str]]


def majority(training: Examples, queries: Examples) -> list[str]:
    """The splits are balanced, so this is the commonest class of the evaluation rows, which no method knows."""
    return [Counter(str(example.label) for example in queries).most_common(1)[0][0]] * len(queries)


def frozen(learner: Learner) -> Method:
    """Logistic regression, at scikit-learn's default strength, on the encoder's text vectors."""

    def method(training: Examples, queries: Examples) -> list[str]:
        learner.encoder.train_only(0)
        model = LogisticRegression(max_iter=1000)
        model.fit(encodings(learner, training), [str(example.label) for example in training])
        return model.predict(encodings(learner, queries)).tolist()

    return method


def adapted(learner: Learner, recipe_for: Callable[[int], Recipe]) -> Method:
    """Every fit starts from the same weights. `recipe_for` takes the count of examples."""

    def method(training: Examples, queries: Examples) -> list[str]:
        recipe = recipe_for(len(training))
        with restored_after(learner, recipe.train_layers):
            fit(learner, "split", training, recipe)
            outputs = logits_by_example(learner, learner.task.features(queries))
            return [learner.task.predict(held, *output).text for held, output in zip(queries, outputs, strict=True)]

    return method


@torch.no_grad()
def encodings(learner: Learner, examples: Examples) -> NDArray[Any]:
    """f(x): [examples, width]."""
    features = learner.task.features(examples)
    rows = features.rows(range(len(features)))
    vectors, taken = learner.encode(rows)
    places = {row: place for place, row in enumerate(taken)}
    return vectors.cpu().numpy()[np.array([places[row] for row in rows])]
