"""One table for several finished runs."""

from collections.abc import Sequence
from pathlib import Path

from robustqa.errors import InputError
from robustqa.reports.intervals import gain_text, mean_with_interval
from robustqa.reports.tables import table
from robustqa.training.runs.folder import RunFolder, Summary
from robustqa.training.runs.scores import brief


def comparison_table(paths: Sequence[Path]) -> str:
    rows, legend = comparison_rows(paths)
    return f"{table(rows)}\n\n{legend}"


def comparison_rows(paths: Sequence[Path]) -> tuple[list[list[str]], str]:
    """The table and its legend.

    Runs are compared at their last step: the best step was chosen on this very data, which flatters it.
    """
    summaries = [RunFolder(path).summary() for path in paths]
    decoders = [RunFolder(path).record().settings.get("decoder") for path in paths]
    reference = summaries[0]
    metric = reference.selection_metric
    rows = [
        ["run", "step 0", *reference.last.scores.datasets, "pooled", f"{metric} gain (95%)", "best (step)", "minutes"]
    ]
    for path, summary, decoder in zip(paths, summaries, decoders, strict=True):
        if _credits(summary).keys() != _credits(reference).keys() or decoder != decoders[0]:
            raise InputError(f"{path}: validated on other data or with another decoder than {paths[0]}")
        last = summary.last.scores
        rows.append(
            [
                path.resolve().name,
                brief(summary.first.scores.pooled),
                *(brief(last.datasets[name]) for name in reference.last.scores.datasets),
                brief(last.pooled),
                "" if summary is reference else _gain(summary, reference),
                f"{brief(summary.best.scores.pooled)} ({summary.best.step})",
                f"{summary.seconds / 60:.1f}",
            ]
        )
    legend = f"Validation {' / '.join(reference.last.scores.pooled)} at the last step. Gains are over the first row."
    return rows, legend


def _credits(summary: Summary) -> dict[tuple[str, str, int], float]:
    return {(each.dataset, each.id, each.group): each.credit for each in summary.credits}


def _gain(summary: Summary, reference: Summary) -> str:
    ours, theirs = _credits(summary), _credits(reference)
    return gain_text(*mean_with_interval([ours[key] - theirs[key] for key in ours], [key[2] for key in ours]))
