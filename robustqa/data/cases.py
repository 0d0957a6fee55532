"""One example beside its prediction, for a person to look at."""

from pydantic import BaseModel


class Case(BaseModel):
    """Spans are character ranges in `text`. Where there are no spans to predict, `gold` and `predicted` are classes."""

    question: str | None = None
    text: str
    gold: str
    predicted: str
    gold_span: tuple[int, int] | None = None
    predicted_span: tuple[int, int] | None = None
    categorical: bool = False
