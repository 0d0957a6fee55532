"""Fitting a classifier with no gradient step on the encoder: each text is read once, and then remembered."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor
from tqdm import tqdm

from robustqa.errors import InputError
from robustqa.heads.head import Head
from robustqa.meta.learner import Learner
from robustqa.runtime.labels import Choice, over_windows
from robustqa.tasks.classification.examples import Label, TextExample, name_texts, spelling
from robustqa.tasks.classification.memory import Memory, in_scope_threshold
from robustqa.tasks.classification.output_layer import fit_layer
from robustqa.tasks.classification.rows import TextRow
from robustqa.tasks.classification.task import ClassificationTask

_MISLABELLED_ODDS, _TEXTS_AT_ONCE = 5.0, 512


@torch.no_grad()
def solve_labels(
    learner: Learner, examples: Sequence[TextExample], classes: Mapping[Label, str]
) -> tuple[dict[int, Choice], int]:
    """`classes` adds labels or describes them. Returns what rows got when left out, by index, and the folds."""
    vectors = _vectors_remembered_or_new(learner, examples)
    task = cast(ClassificationTask, learner.task)
    spelled = {spelling(label): label for example in examples for label in example.labels}
    described = {spelled.get(spelling(label), label): text for label, text in classes.items()}
    learner.prepare_for([*examples, *(TextExample("", "", label=label) for label in described)], generated=False)
    if len(task.labels) < 2:
        raise InputError("classes: a classifier needs two or more")
    names, members = _name_vectors(learner, described), torch.zeros(len(examples), len(task.labels))
    if not (examples or names.any()):
        raise InputError("classes: with no examples, each needs a name in words, or a description")
    places = {label: place for place, label in enumerate(task.labels)}
    for row, example in enumerate(examples):
        members[row, [places[label] for label in example.labels]] = 1
    folds = _folds(examples, task.multi_label)
    # A class that a row's fold takes away whole cannot be predicted for it.
    sizes = Counter(str(label) for label, _ in {(label, each.group) for each in examples for label in each.labels})
    scored = [row for row, each in enumerate(examples) if task.multi_label or sizes[str(each.label)] > 1]
    scored = scored if len(folds.unique()) > 1 else []
    # Among classes that have examples, one that has none gets its name as an example.
    bare = (~members.any(0) & names.any(1) & bool(examples)).nonzero().flatten()
    support = torch.cat([vectors, names[bare]]), torch.cat([members, torch.eye(len(names))[bare]])
    vectors = support[0][: len(examples)]  # frees a copy
    weights, bias, left_out = fit_layer(*support, names, torch.cat([folds, -1 - bare]), scored, task.multi_label)
    learner.use_head(Head())
    layer = learner.add_plain_head()
    layer.weight.copy_(weights.T)
    layer.bias.copy_(bias)
    task.threshold = _threshold(left_out, members[scored]) if task.multi_label else 0.5
    learner.remembered = torch.cat([vectors, members.T @ vectors + names])
    task.memory = Memory(
        ids=[each.id for each in examples],
        labels=[list(each.labels) if task.multi_label else each.labels[0] for each in examples],
        groups=[each.group for each in examples],
        made_with=_made_with(task),
        mislabelled=_mislabelled(left_out, members[scored], scored),
    )
    if examples:
        task.memory.in_scope_threshold = in_scope_threshold(task.memory, learner.remembered, members)
    one_row = cast(list[TextRow], [None])
    found = {row: task.predict(examples[row], one_row, [own]) for row, own in zip(scored, left_out, strict=True)}
    return found, len(folds.unique())


def text_vectors(learner: Learner, examples: Sequence[TextExample]) -> Tensor:
    """[examples, width], on the CPU."""
    vectors = torch.empty(len(examples), learner.width)
    for first in tqdm(range(0, len(examples), _TEXTS_AT_ONCE), "reading", leave=False, delay=2, disable=None):
        features = learner.task.features(
            [replace(each, label=None) for each in examples[first : first + _TEXTS_AT_ONCE]]
        )
        found, taken = learner.encode(features.rows(range(len(features))))
        by_row = dict(zip(taken, found.cpu(), strict=True))
        for at, windows in enumerate(features.by_example(), first):
            vectors[at] = torch.from_numpy(over_windows(windows, [by_row[row] for row in windows]))
    return vectors


def recalled(learner: Learner, examples: Sequence[TextExample]) -> tuple[Memory, Tensor, Tensor]:
    """What the functions of `memory` take."""
    memory = cast(ClassificationTask, learner.task).memory
    if memory is None or learner.remembered is None:
        raise InputError("this model does not remember its rows; fit it with the solver 'ridge'")
    return memory, learner.remembered, text_vectors(learner, examples)


def _made_with(task: ClassificationTask) -> str:
    return f"{task.max_length} {task.options.text_vector} {task.options.prompt}"


def _vectors_remembered_or_new(learner: Learner, examples: Sequence[TextExample]) -> Tensor:
    """So a row is corrected, or a class added, without reading the other texts again."""
    task, known = cast(ClassificationTask, learner.task), {}
    if task.memory and learner.remembered is not None and task.memory.made_with == _made_with(task):
        known = dict(zip(task.memory.groups, learner.remembered, strict=False))
    new = {example.group: example for example in examples if example.group not in known}
    known |= dict(zip(new, text_vectors(learner, list(new.values())), strict=True))
    return torch.stack([known[example.group] for example in examples]) if examples else torch.empty(0, learner.width)


def _name_vectors(learner: Learner, described: Mapping[Label, str]) -> Tensor:
    """[labels, width], and zeros where the names say nothing."""
    labels = cast(ClassificationTask, learner.task).labels
    texts = name_texts(labels, described)
    return text_vectors(learner, texts) if texts else torch.zeros(len(labels), learner.width)


def _folds(examples: Sequence[TextExample], multi_label: bool) -> Tensor:
    """[examples]. A fold has one text of each class, since a class that alone lost a row would seem less likely."""
    folds: dict[int, int] = {}
    dealt: Counter[str] = Counter()
    for example in examples:
        if example.group not in folds:
            stratum = "" if multi_label else example.stratum
            folds[example.group] = dealt[stratum]
            dealt[stratum] += 1
    return torch.tensor([folds[example.group] for example in examples], dtype=torch.long)


def _threshold(logits: Tensor, members: Tensor) -> float:
    """With true probabilities, F1 is highest when every label with a chance over half that F1 is given."""
    given = logits.sigmoid() > 1 / 3
    return max(0.2, float((given * members).sum() / (given.sum() + members.sum()))) if len(logits) else 0.5


def _mislabelled(logits: Tensor, members: Tensor, rows: list[int]) -> list[int]:
    """Those for which the other rows find another label far likelier than any of their own, worst first."""
    lead = logits.masked_fill(members > 0, -torch.inf).amax(1) - logits.masked_fill(members == 0, -torch.inf).amax(1)
    return [rows[at] for at in lead.argsort(descending=True).tolist() if lead[at] > math.log(_MISLABELLED_ODDS)]
