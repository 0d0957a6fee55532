"""Updates that cut several episodes from one pool of texts. A solve costs little beside the encoder's pass."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor

from benchmarks.fields.priors import names_support, only_names
from robustqa.encoder.batching import Ints
from robustqa.heads.head import Support
from robustqa.meta.episodes import seed_dropout
from robustqa.runtime.fields.tags import OUTSIDE, ROLES
from robustqa.tasks.fields.episodes import FEWEST_ROWS, draw_fields, draw_texts
from robustqa.tasks.fields.rows import WordRow
from robustqa.tasks.fields.task import FieldsTask
from robustqa.training.trainer import Trainer

EPISODES, _SUPPORT_SHARE = 8, 0.75


class Pooled(Trainer):
    """For the ridge head, with no inner step. The pool is the texts of one usual episode, support and query alike."""

    named_episodes = 0  # of each update's, those in which the head also gets the fields' names

    def backward(self) -> float:
        learner, task = self.learner, cast(FieldsTask, self.learner.task)
        rng = np.random.default_rng(seed := (self.recipe.seed, self.steps_done))
        (domain,) = task.draw_tasks(self.episode_tasks, 1, rng)
        support, query = draw_texts(domain, self.recipe.batch_size, task.options.joined_share, rng)
        seed_dropout(*seed, 1)
        parts = learner.micro_batches(task.rows_of([*support, *query]))
        rows = [row for part in parts for row in part]
        vectors = task.pooling.split_logits(torch.cat([learner._vectors(part) for part in parts]), rows)
        names = [names_support(learner, rows[0].example.domain)] if self.named_episodes else []
        given = (names * (episode < self.named_episodes) for episode in range(EPISODES))
        loss = torch.stack([self._query_loss(rows, vectors, own, rng) for own in given]).mean()
        loss.backward()
        return loss.item()

    def _query_loss(
        self, rows: Sequence[WordRow], vectors: Sequence[Tensor], names: Sequence[Support], rng: np.random.Generator
    ) -> Tensor:
        """`vectors` has [words, width] for each row."""
        head, task = self.learner.head, cast(FieldsTask, self.learner.task)
        support, query = split_texts(rows, rng)
        asked = draw_fields([rows[at].example for at in support], task.options.field_dropout, rng)
        places = [at for at, name in enumerate(task.fields_of(rows[0].example.domain)) if name in asked]
        shown, hidden = ([only_fields(rows[at], places) for at in side] for side in (support, query))
        given, queried = (torch.cat([vectors[at] for at in side]) for side in (support, query))
        parts = [Support(given, task.targets(shown).to(given)), *(only_names(own, places) for own in names)]
        return task.losses(head(queried, head.write(parts)), hidden).mean()


class Named(Pooled):
    """The other half keeps the encoder fit for sheets whose headers say nothing."""

    named_episodes = EPISODES // 2


def split_texts(rows: Sequence[WordRow], rng: np.random.Generator) -> tuple[Ints, Ints]:
    """The places of a support set's rows and of all the others. A text's windows stay together."""
    texts, owners = np.unique([row.example.id for row in rows], return_inverse=True)
    most = max(1, int(_SUPPORT_SHARE * len(texts)))
    fewest = min(FEWEST_ROWS, most)
    in_support = rng.permutation(len(texts))[owners] < round(fewest * (most / fewest) ** rng.random())
    return np.flatnonzero(in_support), np.flatnonzero(~in_support)


def only_fields(row: WordRow, places: Sequence[int]) -> WordRow:
    """The words of the domain's other fields become words of no field."""
    kept = (row.tags <= OUTSIDE) | np.isin((row.tags - 1) // ROLES, places)
    return replace(row, tags=np.where(kept, row.tags, OUTSIDE))
