"""A task with one label for a whole text goes through the core as it is."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn import functional

from robustqa.encoder.batching import Row
from robustqa.meta.features import Features
from robustqa.meta.learner import Learner
from robustqa.training.evaluation import predict, prepare
from robustqa.training.settings import Recipe
from robustqa.training.trainer import Trainer
from tests.tiny import load


@dataclass(frozen=True, eq=False)
class LabelledRow(Row):
    label: int


class WhichThirdOfTheVocabulary:
    def output_count(self):
        return 3

    def generator_width(self, projection_width):
        return projection_width + 1

    def features(self, examples, cache="off"):
        indices = np.arange(len(examples))
        return Features(examples.__getitem__, indices, indices, np.array([row.label for row in examples]))

    def vectors(self, hidden, rows):
        return torch.stack([tokens.mean(0) for tokens in hidden.split([len(row) for row in rows])])

    def members(self, rows):
        return torch.arange(3)[:, None] == torch.tensor([row.label for row in rows])

    def write_head(self, pooled):
        return pooled

    def default_head(self, heads):
        return heads[0]

    def logits(self, projected, head):
        return functional.linear(projected, head[:, :-1], head[:, -1])

    def losses(self, output, rows):
        return functional.cross_entropy(output.logits, torch.tensor([row.label for row in rows]), reduction="none")

    def split_logits(self, logits, rows):
        return logits.unbind()

    def predict(self, example, rows, logits):
        return SimpleNamespace(text=str(int(logits[0].argmax())))


def texts(seed):
    rng = np.random.default_rng(seed)
    return [LabelledRow(rng.integers(3, size=8) + 50 + 3 * (n % 3), np.zeros(8, int), n % 3) for n in range(60)]


@pytest.mark.parametrize("mode", ["baseline", "single", "multi"])
def test_the_core_learns_to_classify(plain_model, mode):
    task = WhichThirdOfTheVocabulary()
    learner = Learner(task, load(plain_model).encoder, None)
    recipe = Recipe(mode=mode, max_steps=30, batch_size=9, inner_steps=1, tasks_per_update=1, lr=1e-2)
    trainer = Trainer(learner, {"toy": task.features(texts(0))}, recipe)
    for _ in range(trainer.total_steps):
        trainer.step()
    trainer.refresh_heads()
    held_out = texts(1)
    predictions = predict(learner, prepare(task, {"toy": held_out}))["toy"]
    assert np.mean([guess.text == str(row.label) for guess, row in zip(predictions, held_out, strict=True)]) > 0.9
