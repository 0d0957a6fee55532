"""Writing a sheet's head with no gradient step. Each text is encoded once, and each row is also left out."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm import tqdm

from robustqa.encoder.batching import Ints
from robustqa.heads.head import Support
from robustqa.meta.learner import Learner
from robustqa.runtime.fields.decoding import Filled
from robustqa.runtime.fields.tags import OUTSIDE, ROLES, UNKNOWN, tag
from robustqa.tasks.fields.calibrating import calibrate
from robustqa.tasks.fields.examples import FieldExample
from robustqa.tasks.fields.rows import WordRow, tags_of, word_range
from robustqa.tasks.fields.task import FieldsTask

# Up to so many rows or words, each row is left out alone, and every word is in the support.
_FEW_ROWS, _FEW_WORDS, _ALL_WORDS = 16, 1000, 4000
_FOLDS, _FIRST_FOLDS = 8, 4
_OUTSIDE_WORDS, _MOST_WORDS = 1500, 16_000
_ROWS_AT_ONCE, _BYTES_IN_MEMORY = 64, 2**26


@dataclass
class _Text:
    """`kept` [words] says which words are in the support. `at` is where its vectors begin in the store."""

    example: FieldExample
    rows: list[WordRow]
    at: int
    words: Ints
    tags: Ints
    kept: NDArray[np.bool_]


@torch.no_grad()
def fit_sheet(learner: Learner, examples: Sequence[FieldExample], seed: int) -> tuple[list[Filled], int]:
    """Returns what each example got from a head that had not seen it, and the number of folds."""
    task, rng = cast(FieldsTask, learner.task), np.random.default_rng(seed)
    with tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY) as store:
        sheet = _Sheet(learner, store, examples, rng)
        texts, words = sheet.texts, sum(len(text.words) for text in sheet.texts)
        if words > _ALL_WORDS:
            _thin_out(texts, rng, None)
        if words > _ALL_WORDS or any(len(mark.places) > 1 for each in examples for mark in each.marks or ()):
            first = sheet.held_out(_FIRST_FOLDS)
            for text, logits in zip(texts, first, strict=True):
                _settle(text, logits.numpy(), task.fields_of())
            if words > _ALL_WORDS:
                _thin_out(texts, rng, first)
        folds = min(sheet.groups, _FEW_ROWS if words <= _FEW_WORDS else _FOLDS)
        left_out = sheet.held_out(folds)
        learner.set_written({None: learner.head.write([sheet.support()[0]])})
    found = [task.likely_values(text.example, text.rows, [own]) for text, own in zip(texts, left_out, strict=True)]
    task.calibration, filled = calibrate(examples, found)
    return filled, folds


class _Sheet:
    """The texts' vectors wait in `store`, in half precision: 64 contracts have 200,000 words."""

    def __init__(
        self, learner: Learner, store: Any, examples: Sequence[FieldExample], rng: np.random.Generator
    ) -> None:
        self._learner, self._task, self._store = learner, cast(FieldsTask, learner.task), store
        features = self._task.features(examples)
        rows = features.rows(range(len(features)))
        starts = np.cumsum([0, *(len(row.words) for row in rows)])
        places = dict(zip(rows, starts.tolist(), strict=False))
        for first in tqdm(range(0, len(rows), _ROWS_AT_ONCE), "reading", leave=False, delay=2, disable=None):
            vectors, taken = learner.encode(rows[first : first + _ROWS_AT_ONCE])
            for row, part in zip(taken, self._task.pooling.split_logits(vectors.half().cpu(), taken), strict=True):
                store.seek(2 * learner.width * places[row])
                store.write(part.numpy().tobytes())
        self.texts = []
        for windows in features.by_example():
            words, tags = np.concatenate([row.words for row in windows]), np.concatenate([row.tags for row in windows])
            self.texts.append(
                _Text(windows[0].example, windows, places[windows[0]], words, tags, np.ones(len(tags), bool))
            )
        distinct, members = np.unique([example.group for example in examples], return_inverse=True)
        self.groups, self._turns = len(distinct), rng.permutation(len(distinct))[members]

    def support(self) -> tuple[Support, Tensor]:
        """With each vector's text."""
        counts = [int(text.kept.sum()) for text in self.texts]
        vectors = torch.empty(sum(counts), self._learner.width, device=self._learner.device)
        for text, own in zip(self.texts, vectors.split(counts), strict=True):
            own.copy_(self._vectors(text)[torch.from_numpy(text.kept)])
        tags = torch.from_numpy(np.concatenate([text.tags[text.kept] for text in self.texts]))
        return Support(vectors, self._task.targets_of(tags).to(vectors)), torch.repeat_interleave(torch.tensor(counts))

    def held_out(self, folds: int) -> Sequence[Tensor]:
        """Each text's logits [words, tags], from the other folds."""
        (support, owners), head = self.support(), self._learner.head
        fold_of, sizes = torch.from_numpy(self._turns % folds), [len(text.words) for text in self.texts]
        # Made at once: small results among large passing blocks would keep the heap from being used again.
        logits = torch.empty(sum(sizes), support.targets.shape[1]).split(sizes)
        for fold in fold_of.unique():
            others = fold_of[owners] != fold
            weights = head.write([Support(support.vectors[others], support.targets[others])])
            for at in (fold_of == fold).nonzero().flatten().tolist():
                logits[at].copy_(head(self._vectors(self.texts[at]), weights).logits)
        return logits

    def _vectors(self, text: _Text) -> Tensor:
        stored = np.empty((len(text.words), self._learner.width), np.float16)
        self._store.seek(2 * self._learner.width * text.at)
        self._store.readinto(stored)
        return torch.from_numpy(stored).to(self._learner.device, torch.float32)


def _settle(text: _Text, logits: NDArray[np.floating], fields: Sequence[str]) -> None:
    """Keep each value where the other rows would look for it. Its other places teach nothing either way."""
    marks, taken, doubtful = [], np.zeros(len(text.words), bool), np.zeros(len(text.words), bool)
    for mark in sorted(text.example.marks or (), key=lambda mark: (len(mark.places), -len(mark.value))):
        ranges = {place: slice(*word_range(text.words, place)) for place in mark.places}
        lead = logits[:, tag(fields.index(mark.field), 0) :][:, :ROLES].max(1) - logits[:, OUTSIDE]
        ranked = sorted(ranges, key=lambda place: (taken[ranges[place]].any(), -lead[ranges[place]].sum()))
        for rank, place in enumerate(ranked):
            (doubtful if rank else taken)[ranges[place]] = True
        marks.append(replace(mark, places=tuple(ranked[:1])))
    text.tags = tags_of(replace(text.example, marks=tuple(marks)), text.words, fields)
    text.tags[doubtful & ~taken] = UNKNOWN


def _thin_out(texts: Sequence[_Text], rng: np.random.Generator, logits: Sequence[Tensor] | None) -> None:
    """Keep the values and their neighbours, some other words at random, and as many that were most like values."""
    tags = np.concatenate([text.tags for text in texts])
    kept = np.convolve(tags > OUTSIDE, np.ones(5), "same") > 0
    outside, wanted = np.flatnonzero((tags == OUTSIDE) & ~kept), max(_OUTSIDE_WORDS, int(kept.sum()))
    kept[rng.permutation(outside)[:wanted]] = True
    if logits is not None:
        lead = torch.cat([own[:, 1:].amax(1) - own[:, OUTSIDE] for own in logits]).numpy()
        kept[outside[np.argsort(-lead[outside])[:wanted]]] = True
    kept[rng.permutation(np.flatnonzero(kept))[_MOST_WORDS:]] = False
    for text, own in zip(texts, np.split(kept, np.cumsum([len(text.words) for text in texts[:-1]])), strict=True):
        text.kept = own
