"""The tasks that meta-training makes from labelled datasets: pairs of classes, and association tasks."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from robustqa.errors import InputError
from robustqa.meta.episodes import draw_tasks
from robustqa.meta.features import SAMPLED_ROWS, Features, Tasks, pool
from robustqa.tasks.classification.rows import TextRow

# Two samples of one corpus, which nothing in the text tells apart.
_TWINS = frozenset({"mnli", "mnli_mismatched"})


def class_pair_task(datasets: Tasks, rng: np.random.Generator) -> Features[TextRow]:
    """Two classes of one dataset, drawn in proportion to the square root of their joint size."""
    pairs = []
    for features in datasets.values():
        sizes = {label: len(rows) for label, rows in features.members.items()}
        pairs += [(features, pair, sizes[pair[0]] + sizes[pair[1]]) for pair in combinations(sizes, 2)]
    pairs = [pair for pair in pairs if pair[2] > 2]  # one example of each leaves none for the query
    if not pairs:
        raise InputError("episodes need a class with two or more examples; try --update adamw")
    features, classes, _ = pairs[draw_tasks([size for _, _, size in pairs], 1, rng)[0]]
    return features.sample(rng, classes)


def association_task(datasets: Tasks, count: int, rng: np.random.Generator) -> Features[TextRow]:
    """Equally many rows from each of `count` datasets, labelled by the dataset."""
    names = list(datasets)
    chosen: list[str | None] = []
    for index in rng.permutation(len(names)):
        if len(chosen) < count and not _TWINS.issubset([*chosen, names[index]]):
            chosen.append(names[index])
    if len(chosen) < count:
        raise InputError(f"association tasks need --mode multi and {count} datasets; or pass --association-share 0")
    size = min(SAMPLED_ROWS // count, *(len(datasets[name]) for name in chosen))
    samples = (datasets[name].select(rng.choice(len(datasets[name]), size, replace=False)) for name in chosen)
    return pool([_relabelled(sample, label) for label, sample in enumerate(samples)])


def _relabelled(features: Features[TextRow], label: int) -> Features[TextRow]:
    return replace(
        features,
        fetch=lambda index: replace(features.fetch(index), label=label, others=()),
        classes=np.full(len(features), label),
    )
