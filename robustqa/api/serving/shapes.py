"""Requests and replies, in the shapes of Hugging Face's inference API."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from robustqa.runtime.rows import RowsAndLogits


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid")

    top_k: Annotated[int, Field(ge=1, le=1000)] | None = Field(None, description="answers (default: 1) or labels (all)")
    aggregation_strategy: Literal["simple", "first", "average", "max"] | None = Field(None, description="has no effect")


class Request(BaseModel):
    inputs: Any
    parameters: Parameters | None = None

    @property
    def rows(self) -> list[Any]:
        given = self.inputs if isinstance(self.inputs, list) else [self.inputs]
        return [{"text": each} if isinstance(each, str) else each for each in given]


EXAMPLES: dict[str, Any] = {
    "qa": {"question": "Where does Lena sing?", "context": "Lena sings in Ghent"},
    "fields": "Two blue chairs for Friday, please",
    "classification": "I was charged twice",
}


def reply(task: Any, example: Any, output: RowsAndLogits, top_k: int | None) -> Any:
    """For one input: that of question answering, of token classification or of text classification."""
    if task.name == "qa":
        answers = task.candidates(example, output, top_k or 1)
        return answers if (top_k or 1) > 1 else answers[0]
    found = task.predict(example, *output)
    if task.name == "fields":
        values = sorted(
            ((span, name) for name, spans in found.values.items() for span in spans), key=lambda own: own[0].start
        )
        return [
            {"entity_group": name, "word": span.text, "start": span.start, "end": span.end, "score": span.score}
            for span, name in values
        ]
    ranked = sorted(zip(task.labels, task.probabilities(*output).tolist(), strict=True), key=lambda own: -own[1])
    return [
        {"label": label, "score": score} | ({"chosen": label in found.label} if task.multi_label else {})
        for label, score in ranked[:top_k]
    ]
