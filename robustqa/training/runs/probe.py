"""Whether the inner loop does anything: the query loss before and after it. If the two are equal, it is idle."""

from typing import Any

import numpy as np
import torch

from robustqa.meta.algorithm import inner_loop, starting_point
from robustqa.meta.episodes import Episode, draw_episode
from robustqa.meta.features import Features
from robustqa.meta.learner import Learner
from robustqa.training.settings import Recipe


def query_loss_before_and_after(learner: Learner, episode: Episode, top_layers: int | None) -> tuple[float, float]:
    """With dropout off."""
    with torch.no_grad():
        start, step_size = starting_point(learner.eval(), learner.write(episode.first), top_layers)
    fast, *_ = inner_loop(learner, start, step_size, episode.steps)
    with torch.no_grad():
        before, after = (float(sum(learner.loss_shares(episode.query, weights))) for weights in (start, fast))
    return before / len(episode.query), after / len(episode.query)


def probe_adaptation(
    learner: Learner, support: Features[Any], query: Features[Any], recipe: Recipe, episodes: int
) -> list[tuple[float, float]]:
    """One (before, after) pair for each episode. The same seed draws the same episodes at every call."""
    rng = np.random.default_rng(recipe.seed)
    query = query.select(np.flatnonzero(~np.isin(query.groups, support.groups)))
    drawn = (draw_episode(support, query, recipe.batch_size, recipe.inner_steps, rng) for _ in range(episodes))
    return [query_loss_before_and_after(learner, episode, recipe.adapt_layers) for episode in drawn] if query else []
