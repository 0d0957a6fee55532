"""From examples to lines of predictions, with any network."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

from .rows import RowsAndLogits

_EXAMPLES_AT_ONCE, _CHARACTERS_AT_ONCE = 256, 500_000


class Predictor(Protocol):
    """A checkpoint's model, or an export."""

    task: Any

    def outputs(self, examples: Sequence[Any]) -> Iterable[RowsAndLogits]: ...


def with_outputs(predictor: Predictor, examples: Iterable[Any]) -> Iterator[tuple[Any, RowsAndLogits]]:
    """In flat memory."""
    return (pair for chunk in chunks(examples) for pair in zip(chunk, predictor.outputs(chunk), strict=True))


def line_of(task: Any, example: Any, output: RowsAndLogits, top_k: int, **more: Any) -> dict[str, Any]:
    candidates = task.candidates(example, output, top_k)
    return {"id": example.id, **candidates[0], **more} | ({"candidates": candidates} if top_k > 1 else {})


def characters(example: Any) -> int:
    return sum(len(getattr(example, name, "")) for name in ("context", "text", "first"))


def chunks(examples: Iterable[Any], size_of: Callable[[Any], int] = characters) -> Iterator[list[Any]]:
    chunk, size = [], 0
    for example in examples:
        chunk.append(example)
        size += size_of(example)
        if len(chunk) == _EXAMPLES_AT_ONCE or size > _CHARACTERS_AT_ONCE:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
