"""The regularised LEOPARD paper's analysis: what a books-or-kitchen classifier's encodings keep."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_mutual_info_score

from robustqa.meta.learner import Learner
from robustqa.tasks.classification.examples import TextExample
from robustqa.tasks.classification.few_shot import encodings
from robustqa.training.adapting.fitting import fit, restored_after
from robustqa.training.settings import Recipe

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
