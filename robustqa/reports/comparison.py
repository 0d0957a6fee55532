"""One table for several finished runs."""

from collections.abc import Sequence
from pathlib import Path

from robustqa.errors import InputError
from robustqa.reports.intervals import gain_text, mean_with_interval
from robustqa.reports.tables import table
from robustqa.training.runs.folder import RunFolder
from robustqa.training.runs.records import Summary, brief


def comparison_table(paths: Sequence[Path]) -> str:
    rows, legend = comparison_rows(paths)
    return f"{table(rows)}\n\n{legend}"


def comparison_rows(paths: Sequence[Path]) -> tuple[list[list[str]], str]:
    """With a legend. The last step counts: the best one was chosen on this very data, which flatters it."""
    summaries = [RunFolder(path).summary() for path in paths]
    decoders = [RunFolder(path).record().settings.get("decoder") for path in paths]
    reference = summaries[0]
    metric, names = reference.selection_metric, reference.last.scores.datasets
    rows = [["run", "step 0", *names, "pooled", f"{metric} gain (95%)", "best (step)", "minutes"]]
    for path, summary, decoder in zip(paths, summaries, decoders, strict=True):
        if _credits(summary).keys() != _credits(reference).keys() or decoder != decoders[0]:
            raise InputError(f"{path}: validated on other data or with another decoder than {paths[0]}")
        first, last, best = summary.first.scores, summary.last.scores, summary.best
        scores = first.pooled, *(last.datasets[name] for name in names), last.pooled
        gain = "" if summary is reference else _gain(summary, reference)
        ending = f"{brief(best.scores.pooled)} ({best.step})", f"{summary.seconds / 60:.1f}"
        rows.append([path.resolve().name, *map(brief, scores), gain, *ending])
    legend = f"Validation {' / '.join(reference.last.scores.pooled)} at the last step. Gains are over the first row."
    return rows, legend


def _credits(summary: Summary) -> dict[tuple[str, str, int], float]:
    return {(each.dataset, each.id, each.group): each.credit for each in summary.credits}


def _gain(summary: Summary, reference: Summary) -> str:
    ours, theirs = _credits(summary), _credits(reference)
    return gain_text(*mean_with_interval([ours[key] - theirs[key] for key in ours], [key[2] for key in ours]))
