"""The tasks that meta-training makes from labelled datasets: pairs of classes, association tasks, and small sheets."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from robustqa.errors import InputError
from robustqa.meta.episodes import draw_tasks
from robustqa.meta.features import NO_CLASS, SAMPLED_ROWS, Features, Tasks, pool
from robustqa.tasks.classification.rows import TextRow

# Two samples of one corpus, which nothing in the text tells apart.
_TWINS = frozenset({"mnli", "mnli_mismatched"})
_MOST_CLASSES, _FEWEST_ASKED = 10, 2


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


def draw_sheet(task: Features[TextRow], size: int, rng: np.random.Generator) -> tuple[list[TextRow], list[TextRow]]:
    """A support set of some classes, more often small than large, and a query set: about `size` distinct texts."""
    classes = [rows for label, rows in task.members.items() if label != NO_CLASS]
    count = min(len(classes), int(rng.integers(2, max(2, min(_MOST_CLASSES, size // (1 + _FEWEST_ASKED))) + 1)))
    each, support, query = max(size // count, 2), [], []
    shots, seen = round(max(each - _FEWEST_ASKED, 1) ** rng.random()), set[int]()
    for rows in (classes[at] for at in rng.choice(len(classes), count, replace=False)):
        drawn = {int(task.groups[row]): row for row in rng.choice(rows, min(each, len(rows)), replace=False)}
        fresh = task.rows(row for group, row in drawn.items() if group not in seen)
        seen.update(drawn)
        edge = max(1, min(shots, len(fresh) - 1))
        support += fresh[:edge]
        query += fresh[edge:]
    if not query:
        raise InputError("episodes need classes with two or more examples; try --update adamw")
    return support, query


def _relabelled(features: Features[TextRow], label: int) -> Features[TextRow]:
    return replace(
        features,
        fetch=lambda index: replace(features.fetch(index), label=label, others=()),
        classes=np.full(len(features), label),
    )
