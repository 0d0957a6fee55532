"""Whether the inner loop does anything: the query loss before and after it, on held-out queries."""

from typing import Any

import numpy as np

from robustqa.meta.episodes import draw_episode
from robustqa.meta.features import Features
from robustqa.meta.inner_loop import query_loss_before_and_after
from robustqa.meta.learner import Learner
from robustqa.training.settings import Recipe


def probe_adaptation(
    learner: Learner, support: Features[Any], query: Features[Any], recipe: Recipe, episodes: int
) -> list[tuple[float, float]]:
    """One (before, after) pair for each episode. The same seed draws the same episodes at every call."""
    rng = np.random.default_rng(recipe.seed)
    unshared = np.flatnonzero(~np.isin(query.groups, support.groups))
    if not len(unshared):
        return []
    query = query.select(unshared)
    drawn = (draw_episode(support, query, recipe.batch_size, recipe.inner_steps, rng) for _ in range(episodes))
    return [query_loss_before_and_after(learner, episode, recipe.adapt_layers) for episode in drawn]
