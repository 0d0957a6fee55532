"""What `benchmark` and `analyse` run: methods that fit on a split, and what a classifier's encodings keep."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_mutual_info_score

from robustqa.meta.inference import logits_by_example
from robustqa.meta.learner import Learner
from robustqa.tasks.classification.examples import TextExample
from robustqa.tasks.classification.solving import solve_labels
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


def adapted(learner: Learner, recipe_for: Callable[[Examples], Recipe]) -> Method:
    """Every fit starts from the same weights."""

    def method(training: Examples, queries: Examples) -> list[str]:
        recipe = recipe_for(training)
        with restored_after(learner, recipe.train_layers):
            if getattr(recipe, "solver", None) == "ridge" and recipe.max_steps == 0:
                solve_labels(learner, training, {})
            else:
                fit(learner, "split", training, recipe)
            outputs = logits_by_example(learner, learner.task.features(queries))
            return [learner.task.predict(query, *output).text for query, output in zip(queries, outputs, strict=True)]

    return method


@torch.no_grad()
def encodings(learner: Learner, examples: Examples) -> NDArray[Any]:
    """f(x): [examples, width]."""
    features = learner.task.features([replace(example, label=None) for example in examples])
    rows = features.rows(range(len(features)))
    vectors, taken = learner.encode(rows)
    places = {row: place for place, row in enumerate(taken)}
    return vectors.cpu().numpy()[np.array([places[row] for row in rows])]


ByDataset = Mapping[str, Sequence[TextExample]]


@dataclass(frozen=True)
class Analysis:
    """`vectors` is [texts, width], and the others [texts]. `probabilities` are those of the last dataset by name."""

    vectors: NDArray[Any]
    probabilities: NDArray[Any]
    datasets: NDArray[Any]
    ratings: NDArray[Any]

    def figures(self, seed: int) -> dict[str, float]:
        """Agreement of k-means clusters with the dataset, and with the rating within each dataset."""
        sides = [self.datasets == name for name in np.unique(self.datasets)]
        return {
            "dataset_ami": _agreement(self.vectors, self.datasets, seed),
            "rating_ami": float(np.mean([_agreement(self.vectors[own], self.ratings[own], seed) for own in sides])),
        }


def encode_after_fitting(learner: Learner, training: ByDataset, queries: ByDataset, recipe: Recipe) -> Analysis:
    """Fit a classifier of which dataset a text is from, and encode the queries as its output layer sees them."""
    support = [replace(example, label=name) for name, examples in training.items() for example in examples]
    asked = [replace(example, label=name) for name, examples in queries.items() for example in examples]
    with restored_after(learner, recipe.train_layers):
        fit(learner, "datasets", support, recipe)
        with torch.no_grad():
            vectors = torch.from_numpy(encodings(learner, asked)).to(learner.device)
            logits, projected = learner.head(vectors, learner.written_for(None))
    return Analysis(
        (vectors if projected is None else projected).cpu().numpy(),
        logits.softmax(1)[:, len(training) - 1].cpu().numpy(),
        np.array([example.label for example in asked]),
        np.array([str(example.label) for examples in queries.values() for example in examples]),
    )


def _agreement(vectors: NDArray[Any], truth: NDArray[Any], seed: int) -> float:
    clusters = KMeans(len(np.unique(truth)), n_init=10, random_state=seed).fit_predict(vectors)
    return float(adjusted_mutual_info_score(truth, clusters))
