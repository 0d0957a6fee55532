"""Logits of a model after fine-tuning. Systems that differ only in their decoding share them."""

import copy
import json
import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.nn.utils import parameters_to_vector

from benchmarks.harness import our_learner
from benchmarks.stores import TensorFolder, digest
from robustqa.api.model import adapt
from robustqa.api.settings import AdaptSettings
from robustqa.encoder.packed import PackedEncoder
from robustqa.meta.inference import StartingOutputs, logits_by_example, outputs_within
from robustqa.meta.task import RowsAndLogits
from robustqa.runtime.qa.answering import Style
from robustqa.tasks.qa.examples import QAExample
from robustqa.tasks.qa.task import QATask
from robustqa.training.adapting.fitting import fit, restored_after
from robustqa.training.settings import Recipe
from robustqa.training.trainer import equip_head

Stage = tuple[Recipe, Sequence[QAExample]]
Examples = Mapping[str, Sequence[QAExample]]


class RidgeRecipe(Recipe):
    penalty: float


class Bench:
    """For a model with no generator."""

    def __init__(self, model: str, precision: str, work_dir: Path) -> None:
        self._learner = our_learner(model, precision)
        assert isinstance(self._learner.task, QATask) and self._learner.origin
        self.task = copy.copy(self._learner.task)
        self.read: dict[QAExample, RowsAndLogits] = {}  # the start's outputs on training examples
        self._folder = work_dir / digest(model, self._learner.origin.model_dump(), precision)
        self._logits, self._weights = TensorFolder(self._folder / "logits"), TensorFolder(self._folder / "weights")

    def outputs(self, stages: Sequence[Stage], wanted: Examples) -> dict[str, list[RowsAndLogits]]:
        """For each wanted list of examples, after the stages of training, which must all train the same layers."""
        keys = {name: json.dumps([_describe(stages), _texts(each)]).encode() for name, each in wanted.items()}
        if missing := [name for name, key in keys.items() if key not in self._logits]:
            learner, encoder = self._learner, self._learner.encoder
            layers = stages[0][0].train_layers if stages else 0
            encoder.train_only(layers)
            if isinstance(encoder, PackedEncoder):
                encoder.keep_frozen_outputs_in(TensorFolder(self._folder / f"frozen_{encoder.frozen_layers}"))
            with restored_after(learner, layers):
                self._train(stages)
                for name in missing:
                    outputs = logits_by_example(learner, learner.task.features(wanted[name]))
                    self._logits[keys[name]] = torch.cat([window for _, logits in outputs for window in logits])
        return {name: self._by_example(examples, self._logits[keys[name]]) for name, examples in wanted.items()}

    def _train(self, stages: Sequence[Stage]) -> None:
        """The weights after each stage but the last are kept, since many runs share them."""
        trained = [weight for weight in self._learner.parameters() if weight.requires_grad]
        for count, (recipe, examples) in enumerate(stages, 1):
            key = json.dumps(_describe(stages[:count])).encode()
            if key in self._weights:
                values = self._weights[key].split([weight.numel() for weight in trained])
                for weight, value in zip(trained, values, strict=True):
                    weight.detach().copy_(value.view_as(weight))
            else:
                task = self._learner.task
                assert isinstance(task, QATask)
                task.excerpt, task.fits_style = getattr(recipe, "excerpt", None), False  # the runner writes the style
                if isinstance(recipe, RidgeRecipe):
                    equip_head(self._learner, recipe)
                    self._learner.get_parameter("head.log_penalty").detach().fill_(math.log(recipe.penalty))
                fit(self._learner, "training", examples, recipe, start=self._start(examples) if count == 1 else None)
                if count < len(stages):
                    self._weights[key] = parameters_to_vector(trained).detach()

    def _start(self, examples: Sequence[QAExample]) -> StartingOutputs:
        start, known = StartingOutputs(), [each for each in examples if each in self.read]
        start.add(known, [self.read[each] for each in known])
        return start

    def after_check(
        self, recipe: AdaptSettings, examples: Sequence[QAExample], wanted: Examples
    ) -> tuple[dict[str, list[RowsAndLogits]], Style | None]:
        """The outputs and the style of the product's own result, which may be the start."""
        with restored_after(learner := self._learner, recipe.train_layers):
            adapt(learner, "training", examples, recipe, time.monotonic())
            assert isinstance(learner.task, QATask)
            return {name: outputs_within(learner, own, math.inf) for name, own in wanted.items()}, learner.task.style

    def _by_example(self, examples: Sequence[QAExample], logits: torch.Tensor) -> list[RowsAndLogits]:
        cut = list(self.task.windower.cut(examples))
        parts = logits.split([sum(map(len, windows)) for windows in cut])
        return [
            (windows, self.task.pooling.split_logits(part, windows)) for windows, part in zip(cut, parts, strict=True)
        ]


def _describe(stages: Sequence[Stage]) -> list[Any]:
    return [
        part
        for recipe, examples in stages
        for part in (recipe.model_dump(exclude_defaults=True, exclude={"head_examples", "check"}), _texts(examples))
    ]


def _texts(examples: Sequence[QAExample]) -> list[Any]:
    return [[each.question, each.context, [answer.spans for answer in each.answers]] for each in examples]
