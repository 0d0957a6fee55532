"""Scores as text tables."""

from collections.abc import Mapping, Sequence

from robustqa.training.runs.records import Scores, brief


def table(rows: Sequence[Sequence[str]]) -> str:
    """Markdown that is aligned in a terminal too. The first row is the header."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def scores_table(columns: Mapping[str, Scores]) -> str:
    """A row for each dataset, then pooled and macro; a column for each evaluation of the same data."""
    first = next(iter(columns.values()))
    rows = [[" / ".join(first.pooled), "n", *columns]]
    for name, count in first.counts.items():
        rows.append([name, str(count), *(brief(scores.datasets[name]) for scores in columns.values())])
    rows.append(["pooled", str(sum(first.counts.values())), *(brief(scores.pooled) for scores in columns.values())])
    rows.append(["macro", "", *(brief(scores.macro) for scores in columns.values())])
    return table(rows)
