"""The two stages of `robustqa experiment`, with every check decoded twice."""

import copy
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from tqdm import tqdm

from benchmarks.domains.data import Domain, wrong_domain
from benchmarks.four_systems.control import FromAverageHead
from benchmarks.harness import encodings_remembered
from robustqa.api import apply_recipe, for_model, load_model
from robustqa.api.jobs.finetune import FinetuneSettings
from robustqa.api.jobs.train import fixed_sample, read_to_train
from robustqa.api.recipes import resolve
from robustqa.api.runs import TrainSettings
from robustqa.data import Datasets
from robustqa.data.files.writing import staged
from robustqa.meta.inference import logits_by_example
from robustqa.meta.learner import Learner
from robustqa.tasks.qa.task import QATask
from robustqa.training.adapting.fitting import start_training
from robustqa.training.checkpoint import save_learner
from robustqa.training.runs.probe import probe_adaptation
from robustqa.training.trainer import Trainer

DECODERS = ("correct", "starter")
Scores = dict[str, dict[str, Any]]  # by dataset: EM and F1 under each decoder, and each question's F1
_PARTS_OF_A_RUN, _PROBES = 10, 8


def train(flags: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Saves the last step's model."""
    settings = resolve(TrainSettings, flags)
    training, validation = read_to_train(settings)
    trainer = _start(settings, training)
    losses, learner = list(tqdm(trainer.steps(), "in-domain", trainer.total_steps, mininterval=30)), trainer.learner
    trainer.refresh_heads()
    with staged(folder) as new:
        save_learner(learner, new, only_changes=True)
    parts = np.array_split(losses, min(_PARTS_OF_A_RUN, len(losses)))
    found = {"updates": len(losses), "loss": [round(fmean(part), 3) for part in parts]}
    if trainer.recipe.episodic:
        query = learner.task.features([*chain(*validation.values())])
        query, tasks = learner.task.to_train_on(query, {}), trainer.tasks.values()
        pairs = [pair for task in tasks for pair in probe_adaptation(learner, task, query, settings, _PROBES)]
        found["query_loss"] = [[round(loss, 3) for loss in pair] for pair in pairs]
    return found | {"last": scores(learner, validation)}


def finetune(flags: Mapping[str, Any], domains: Sequence[Domain], shots: int, half: str, checks: str) -> dict[str, Any]:
    """On all the domains together. `checks` may add "first", step 0 in full, or "curve", a sample at doubling steps."""
    settings = resolve(FinetuneSettings, flags)
    trainer = _start(settings, {domain.name: domain.shots(shots, settings.seed) for domain in domains})
    learner, validation = trainer.learner, {domain.name: domain.halves[half] for domain in domains}
    sample = {name: fixed_sample(examples, settings.val_examples) for name, examples in validation.items()}
    found: dict[str, Any] = {}
    if checks == "first":
        trainer.refresh_heads()
        with encodings_remembered(learner.encoder, {}):
            found["first"] = scores(learner, validation)
            if trainer.recipe.by_dataset and not isinstance(trainer, FromAverageHead):
                found["wrong_support"] = scores(learner, validation, wrong_support=True)
    for _ in chain([None], trainer.steps()):
        if checks == "curve" and ((step := trainer.steps_done).bit_count() <= 1 or step == trainer.total_steps):
            trainer.refresh_heads()
            own = scores(learner, sample).values()
            means = {key: {m: round(fmean(each[key][m] for each in own), 2) for m in ("EM", "F1")} for key in DECODERS}
            found.setdefault("curve", []).append({"step": step} | means)
    trainer.refresh_heads()
    return found | {"updates": trainer.steps_done, "last": scores(learner, validation)}


def _start(settings: TrainSettings, training: Datasets[Any]) -> Trainer:
    learner, pooled = load_model(settings), [*chain(*training.values())]
    apply_recipe(learner, settings := for_model(settings, learner, pooled), pooled)
    return start_training(learner, training, settings, settings.cache)


def scores(learner: Learner, datasets: Datasets[Any], wrong_support: bool = False) -> Scores:
    task, found = copy.copy(learner.task), Scores()
    assert isinstance(task, QATask)
    for name, examples in datasets.items():
        head, found[name] = wrong_domain(name) if wrong_support else name, {}
        outputs = list(logits_by_example(learner, task.features(examples), head))
        for task.decoder in DECODERS:
            spans = [task.predict(example, *output) for example, output in zip(examples, outputs, strict=True)]
            found[name][task.decoder] = {key: round(value, 2) for key, value in task.score(examples, spans).items()}
            found[name].setdefault("f1", [round(f1) for f1 in map(task.credit, examples, spans)])
    return found
