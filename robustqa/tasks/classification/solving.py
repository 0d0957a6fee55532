"""A classifier in closed form: ridge regression on frozen text vectors, with the labels' names as its prior."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from robustqa.errors import InputError
from robustqa.heads.calibrating import most_probable
from robustqa.heads.head import Head
from robustqa.heads.ridge import Ridge
from robustqa.meta.learner import Learner
from robustqa.tasks.classification.examples import Label, TextExample, spelling
from robustqa.tasks.classification.memory import Memory, in_scope_threshold
from robustqa.tasks.classification.rows import TextRow, over_windows
from robustqa.tasks.classification.task import Choice, ClassificationTask

_PENALTIES, _NATS_TO_SWITCH = (1.0, 0.25, 4.0), 2.0
_NAMES_TRUST = 0.3  # the precision of the prior on the names' weight, whose mean is 1
_BALANCE = 0.25  # a class's targets grow with this power of its rarity
_SCALE, _SCALE_DEVIATION, _MULTI_LABEL_BIAS = 7.0, 0.7, -3.5
_MISLABELLED_ODDS, _TEXTS_AT_ONCE, _MOST_CALIBRATED = 5.0, 512, 5000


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
    prior, folds = (names - names.mean(0)).T, _folds(examples, task.multi_label)
    # A class that a row's fold takes away whole cannot be predicted for it.
    sizes = Counter(str(label) for label, _ in {(label, each.group) for each in examples for label in each.labels})
    scored = [row for row, each in enumerate(examples) if task.multi_label or sizes[str(each.label)] > 1]
    scored = scored if len(folds.unique()) > 1 else []
    # Among classes that have examples, one that has none gets its name as an example.
    bare = (~members.any(0) & names.any(1) & bool(examples)).nonzero().flatten()
    support = torch.cat([vectors, names[bare]]), torch.cat([members, torch.eye(len(names))[bare]])
    weights, bias, left_out = _fit(*support, prior, torch.cat([folds, -1 - bare]), scored, task.multi_label)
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
            vectors[at] = over_windows(windows, [by_row[row] for row in windows])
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
    """[labels, width]. Codes such as c1, c2 and c3 say nothing, and get zeros."""
    labels = cast(ClassificationTask, learner.task).labels
    words = [re.sub(r"(?<=[a-z])(?=[A-Z])|[_\s]+", " ", str(label)).strip() for label in labels]
    texts = [
        f"{name}: {described[label]}" if described.get(label) else name
        for label, name in zip(labels, words, strict=True)
    ]
    stems = {re.sub(r"[\d\W]", "", text) for text in texts}
    if len(stems) == 1 or max(map(len, stems)) < 2:
        return torch.zeros(len(labels), learner.width)
    return text_vectors(learner, [TextExample("", f"This is about {text}.") for text in texts])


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


def _fit(
    vectors: Tensor, members: Tensor, prior: Tensor, folds: Tensor, scored: list[int], multi_label: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Calibrated weights [width, labels] and biases, and the logits [scored, labels] of rows that were left out."""
    if not len(vectors):
        return 3 * _SCALE * prior, torch.zeros(prior.shape[1]), members
    counts = members.sum(0).clamp(min=1)
    targets = members * (counts.mean() / counts) ** _BALANCE
    prior = prior * _names_weight(vectors, targets, prior)
    fit, best = Ridge(vectors, targets, _PENALTIES[0], prior), None
    some = torch.randperm(len(scored), generator=torch.Generator().manual_seed(0))[:_MOST_CALIBRATED]
    for number, penalty in enumerate(_PENALTIES if scored else _PENALTIES[:1]):
        left_out = fit.solve(penalty).leave_one_out(folds)[scored] if scored else members[:0]
        loss, scale, shift = _calibrate(left_out[some], members[scored][some], multi_label)
        loss += _NATS_TO_SWITCH * bool(number)
        if best is None or loss < best[0]:
            best = loss, (scale * fit.weights, scale * fit.bias + shift, scale * left_out + shift)
    assert best
    return best[1]


def _names_weight(vectors: Tensor, targets: Tensor, prior: Tensor) -> float:
    """Generalised least squares of the targets on the names' scores: near zero where names and rows disagree."""
    scores = (vectors - vectors.mean(0)) @ prior
    fit = Ridge(vectors, scores, _PENALTIES[0])
    unexplained = scores - vectors @ fit.weights - fit.bias
    return max(0, float(((unexplained * targets).sum() + _NAMES_TRUST) / ((unexplained * scores).sum() + _NAMES_TRUST)))


def _calibrate(scores: Tensor, members: Tensor, multi_label: bool) -> tuple[float, float, float]:
    """The loss that is left, and the scale and shift that turn a ridge's scores into logits."""

    def parts(numbers: Tensor) -> tuple[Tensor, Tensor]:
        return (math.log(_SCALE) + _SCALE_DEVIATION * numbers[0]).exp(), (_MULTI_LABEL_BIAS + numbers[1]) * multi_label

    def loss(numbers: Tensor) -> Tensor:
        scale, shift = parts(numbers)
        entropy = functional.binary_cross_entropy_with_logits if multi_label else functional.cross_entropy
        return entropy(scale * scores + shift, members, reduction="sum")

    left, best = most_probable(loss, 2, 20)
    scale, shift = map(float, parts(best))
    return left, scale, shift


def _threshold(logits: Tensor, members: Tensor) -> float:
    """With true probabilities, F1 is highest when every label with a chance over half that F1 is given."""
    given = logits.sigmoid() > 1 / 3
    return max(0.2, float((given * members).sum() / (given.sum() + members.sum()))) if len(logits) else 0.5


def _mislabelled(logits: Tensor, members: Tensor, rows: list[int]) -> list[int]:
    """Those for which the other rows find another label far likelier than any of their own, worst first."""
    lead = logits.masked_fill(members > 0, -torch.inf).amax(1) - logits.masked_fill(members == 0, -torch.inf).amax(1)
    return [rows[at] for at in lead.argsort(descending=True).tolist() if lead[at] > math.log(_MISLABELLED_ODDS)]
