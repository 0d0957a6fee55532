"""Finished runs as one HTML page that needs no network and runs no script."""

import base64
from collections.abc import Sequence
from importlib.resources import files
from io import BytesIO
from itertools import cycle, pairwise, product
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from robustqa.data import Case
from robustqa.reports.comparison import comparison_rows
from robustqa.training.runs.folder import RunFolder

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_CHARACTERS_AROUND = 300


def comparison_page(paths: Sequence[Path], with_curves: bool) -> str:
    rows, legend = comparison_rows(paths)
    folders = [RunFolder(path) for path in paths]
    summaries, histories = [folder.summary() for folder in folders], [folder.history() for folder in folders]
    scores = summaries[0].last.scores
    sections = {"pooled": "val"} if len(scores.datasets) > 1 else {}
    sections |= {name: f"val/{name}" for name in scores.datasets}
    charts = {
        f"{title}: {metric}": _chart(histories, f"{section}/{metric}")
        for (title, section), metric in product(sections.items(), scores.pooled)
        if with_curves
    }
    named = zip(rows[1:], cycle(_COLOURS), summaries, strict=False)
    runs = [{"name": row[0], "colour": colour, "summary": summary} for row, colour, summary in named]
    template = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True).from_string(
        (files("robustqa.reports") / "page.html").read_text(encoding="utf-8")
    )
    return template.render(rows=rows, legend=legend, charts=charts, runs=runs, marked=marked, classes=_classes)


def marked(case: Case) -> list[tuple[str, str]]:
    """The text in pieces, each with the spans that cover it: gold, predicted, both or none. Long gaps are cut."""
    spans = {name: span for name, span in (("gold", case.gold_span), ("predicted", case.predicted_span)) if span}
    cuts = sorted({0, len(case.text), *(at for span in spans.values() if span[0] < span[1] for at in span)})
    pieces = []
    for start, end in pairwise(cuts):
        text = case.text[start:end]
        covers = " ".join(name for name, span in spans.items() if span[0] <= start and end <= span[1])
        if not covers and len(text) > 3 * _CHARACTERS_AROUND:
            head = text[:_CHARACTERS_AROUND] if start or len(cuts) == 2 else ""
            text = f"{head} […] {text[-_CHARACTERS_AROUND:] if end < len(case.text) else ''}"
        pieces.append((text, covers))
    return pieces


def _classes(confusion: dict[str, dict[str, int]]) -> list[str]:
    return sorted({*confusion, *(label for counts in confusion.values() for label in counts)})


def _chart(histories: Sequence[Sequence[dict[str, float]]], tag: str) -> str:
    """An SVG as a data address. Names stay outside it, where they are escaped as text."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(3.8, 2.4), layout="constrained")
    axes = figure.add_subplot(xlabel="step")
    for number, (history, colour) in enumerate(zip(histories, cycle(_COLOURS), strict=False), 1):
        points = [(line["step"], line[tag]) for line in history if tag in line]
        width = 1.2 + 2 * (1 - number / len(histories))  # later lines are thinner, so that none hides another
        axes.plot(*zip(*points, strict=True), color=colour, marker="o", markersize=1.5 * width, linewidth=width)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.25)
    figure.savefig(svg := BytesIO(), format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
