"""What a meta-update costs beyond its batches, in time and in memory."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import numpy as np

from benchmarks.harness import examples_in, in_fresh_process, our_learner, peak_memory_gb, race, timed
from robustqa.encoder.kernels import clear_gradients
from robustqa.meta.episodes import draw_episode, draw_tasks, split_by_group
from robustqa.meta.features import Features, Tasks
from robustqa.tasks.classification.episodes import association_task, class_pair_task
from robustqa.tasks.classification.rows import TextRow
from robustqa.tasks.qa.spec import IN_DOMAIN
from robustqa.training.settings import Recipe
from robustqa.training.trainer import Trainer


def overhead(options: Namespace) -> dict[str, Any]:
    """The default recipe, one episode an update, which spreads the outer step over the least work."""
    contenders = {"bare": partial(_bare_passes, options), "update": partial(_whole_update, options)}
    results = race(contenders, 0, [1, 2])
    if results["bare"]["outputs"] != results["update"]["outputs"]:
        raise RuntimeError("the two sides did not see the same tokens")
    seconds = {name: result["seconds"] for name, result in results.items()}
    return seconds | {"ratio": sum(seconds["update"]) / sum(seconds["bare"]), "peak_gb": results["update"]["peak_gb"]}


def memory(options: Namespace) -> dict[str, float]:
    """Peak memory by the number of inner steps, with every layer adapted, on batches of four full windows."""
    return {str(steps): in_fresh_process(_peak_after_an_update, options, steps) for steps in (2, 50)}


def sampling(options: Namespace) -> dict[str, float]:
    """Seconds to draw one classification episode, by the rows in eight datasets of three classes."""
    seconds = {}
    for total in (150_000, 1_500_000, 15_000_000):
        rows, rng = np.arange(total // 8), np.random.default_rng(0)
        row: Any = TextRow(rows[:1], rows[:1], 0)
        datasets: Tasks = {
            str(name): Features(partial(_same, row), rows, rows + name * total, rows % 3) for name in range(8)
        }
        seconds[str(total)] = median(timed(_draw_both_kinds, datasets, rng)[0] / 2 for _ in range(50))
    return seconds


def _same(row: TextRow, index: int) -> TextRow:
    return row


def _draw_both_kinds(datasets: Tasks, rng: np.random.Generator) -> None:
    for task in (class_pair_task(datasets, rng), association_task(datasets, 2, rng)):
        draw_episode(*split_by_group(task.sample(rng), rng), 10, 7, rng)


def _trainer(options: Namespace, full_windows: bool = False, **recipe: Any) -> Trainer:
    learner = our_learner(options.model, options.precision, "cpu")
    features = learner.task.features(examples_in(options.data_dir / "indomain_train", IN_DOMAIN)[::20])
    if full_windows:
        lengths = np.array([len(row) for row in features.rows(range(len(features)))])
        features = features.select(np.flatnonzero(lengths == lengths.max()))
    return Trainer(learner, {"all": features}, Recipe(tasks_per_update=1, max_steps=100, **recipe))


def _counting_tokens(trainer: Trainer, work: Callable[[int], Any]) -> Callable[[int], int]:
    tokens: list[int] = []
    trainer.learner.encoder.register_forward_hook(lambda module, rows, hidden: tokens.append(len(hidden)))

    def counted(step: int) -> int:
        tokens.clear()
        work(step)
        return sum(tokens)

    return counted


def _whole_update(options: Namespace) -> Callable[[int], int]:
    trainer = _trainer(options)
    return _counting_tokens(trainer, lambda step: trainer.step())


def _bare_passes(options: Namespace) -> Callable[[int], int]:
    """The same episode's batches, forward and backward through the encoder and the plain head, and nothing else."""
    trainer = _trainer(options)
    learner, recipe, features = trainer.learner.train(), trainer.recipe, trainer.tasks["all"]

    def passes(step: int) -> None:
        rng = np.random.default_rng([recipe.seed, step])
        draw_tasks([len(features)], 1, rng)
        episode = draw_episode(*split_by_group(features.sample(rng), rng), recipe.batch_size, recipe.inner_steps, rng)
        for batch in (episode.first, *episode.steps, episode.query):
            clear_gradients(trainer.trained_weights())
            for rows in learner.micro_batches(batch):
                learner.task.losses(learner(rows, None), rows).sum().backward()

    return _counting_tokens(trainer, passes)


def _peak_after_an_update(options: Namespace, inner_steps: int) -> float:
    _trainer(options, full_windows=True, batch_size=4, inner_steps=inner_steps).step()
    return peak_memory_gb()
