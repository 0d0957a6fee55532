"""The scores of one evaluation."""

from pydantic import BaseModel


class Scores(BaseModel):
    """`pooled` weighs every example alike, and `macro` every dataset."""

    pooled: dict[str, float]
    macro: dict[str, float]
    datasets: dict[str, dict[str, float]]
    counts: dict[str, int]

    def line(self) -> str:
        each = "; ".join(f"{name} {brief(scores)}" for name, scores in self.datasets.items())
        return ", ".join(f"{metric}: {value:05.2f}" for metric, value in self.pooled.items()) + f" ({each})"


def brief(scores: dict[str, float]) -> str:
    return " / ".join(f"{value:.1f}" for value in scores.values())
