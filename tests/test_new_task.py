"""A task is six methods. The released form of one is in `test_other_task.py`."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn import functional

from robustqa.meta.features import Features
from robustqa.meta.hooks import Hooks
from robustqa.meta.learner import Learner
from robustqa.meta.task import Task
from robustqa.training.adapting.fitting import fit
from robustqa.training.evaluation import predict, prepare, score
from robustqa.training.settings import Recipe
from tests.test_other_task import WhichThirdOfTheVocabulary, texts
from tests.tiny import SAMPLE, load, sample


class Thirds(Task):
    metrics, selection_metric = ("accuracy",), "accuracy"

    def output_count(self):
        return 3

    def features(self, examples, cache="off"):
        indices = np.arange(len(examples))
        return Features(examples.__getitem__, indices, indices, np.array([row.label for row in examples]))

    def targets(self, rows):
        return 2 * functional.one_hot(torch.tensor([row.label for row in rows]), 3) - 1

    def losses(self, output, rows):
        return functional.cross_entropy(output.logits, torch.tensor([row.label for row in rows]), reduction="none")

    def predict(self, example, rows, logits):
        return SimpleNamespace(text=str(int(logits[0].argmax())))

    def credit(self, example, prediction):
        return 100 * (prediction.text == str(example.label))


@pytest.mark.parametrize("recipe", [{"mode": "baseline"}, {"head": "leopard"}, {"head": "ridge"}])
def test_six_methods_train_with_every_head(plain_model, recipe):
    learner = Learner(Thirds(), load(plain_model).encoder, None)
    recipe = Recipe(**recipe, max_steps=30, batch_size=9, inner_steps=1, tasks_per_update=1, lr=1e-2)
    fit(learner, "toy", texts(0), recipe)
    asked = {"toy": texts(1)}
    assert score(learner.task, asked, predict(learner, prepare(learner.task, asked))).pooled["accuracy"] > 90


def test_a_released_tasks_hooks_are_still_called(plain_model):
    calls = []

    class Hooked(WhichThirdOfTheVocabulary, Task, Hooks):
        pooling = "a name of its own"

        def adopt(self, examples, generated):
            calls.append("adopt")
            return super().adopt(examples, generated)

        def to_study(self, examples):
            return examples[:2]

        def study(self, examples, outputs, trains_after):
            calls.append(f"study {len(outputs)}")

        def draw_tasks(self, datasets, count, rng):
            calls.append("draw")
            return Hooks.draw_tasks(self, datasets, count, rng)

    learner = Learner(Hooked(), load(plain_model).encoder, torch.nn.Linear(16, 3))
    fit(learner, "toy", texts(0), Recipe(max_steps=1, inner_steps=1))
    assert calls == ["adopt", "study 2", "draw"]


def test_the_paths_that_the_released_example_imports(qa_model):
    from robustqa.data.squad import read_squad
    from robustqa.tasks.qa.task import QATask

    assert read_squad(SAMPLE / "indomain_train" / "almanac.json") == sample()
    assert type(load(qa_model).task) is QATask
