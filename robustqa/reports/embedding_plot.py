"""Encodings as a picture: t-SNE on the floor, and the predicted probability as the height."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from robustqa.data import staged
from robustqa.tasks.classification.few_shot import Analysis

_HUES = ("Blues", "Oranges")


def plot_encodings(panels: Mapping[str, Analysis], path: Path, seed: int) -> None:
    """A panel for each title. The hue is the dataset, and the shade the rating."""
    figure = Figure(figsize=(5.5 * len(panels), 5.6), layout="constrained")
    for number, (title, analysis) in enumerate(panels.items(), 1):
        axes: Any = figure.add_subplot(1, len(panels), number, projection="3d")
        perplexity = min(30, (len(analysis.vectors) - 1) / 3)
        points = TSNE(perplexity=perplexity, random_state=seed).fit_transform(analysis.vectors)
        names, ratings = np.unique(analysis.datasets), np.unique(analysis.ratings)
        for name, hue in zip(names, _HUES, strict=True):
            for rating, shade in zip(ratings, np.linspace(0.35, 0.95, len(ratings)), strict=True):
                own = (analysis.datasets == name) & (analysis.ratings == rating)
                style = {"s": 9, "color": colormaps[hue](shade), "depthshade": False}
                axes.scatter(*points[own].T, analysis.probabilities[own], label=f"{name}, rated {rating}", **style)
        axes.set(title=title, xlabel="t-SNE 1", ylabel="t-SNE 2", zlabel=f"P({names[-1]})", zlim=(0, 1))
        axes.set(xticklabels=[], yticklabels=[])
        axes.set_box_aspect(None, zoom=0.88)
        axes.view_init(elev=18)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False, markerscale=2)
    with staged(path) as new:
        figure.savefig(new, dpi=100)
