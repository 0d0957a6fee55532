"""What a run records, as its JSON files hold it. Imports no torch."""

from typing import Any

from pydantic import BaseModel

from robustqa.data import Case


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


class RunRecord(BaseModel):
    format: int
    command: str
    settings: dict[str, Any]
    versions: dict[str, str]
    hardware: str


class Validation(BaseModel):
    step: int
    scores: Scores


class Progress(BaseModel):
    """What the loop carries from step to step, besides the weights."""

    step: int = 0
    seconds: float = 0
    first: Validation | None = None
    best: Validation | None = None
    last: Validation | None = None


class Credit(BaseModel):
    """One validation example at the last step."""

    dataset: str
    id: str
    group: int
    credit: float


class Mistake(Case):
    dataset: str
    id: str
    credit: float


class Summary(BaseModel):
    """`mistakes` are the worst at the last step, and `confusion` counts by dataset, gold class and predicted class."""

    seconds: float
    selection_metric: str
    first: Validation
    best: Validation
    last: Validation
    credits: list[Credit]
    mistakes: list[Mistake] | None = None
    confusion: dict[str, dict[str, dict[str, int]]] = {}
