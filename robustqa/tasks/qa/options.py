"""The settings of windows, labels and decoding. Imports no torch."""

from typing import Literal, Self

from pydantic import NonNegativeInt, PositiveInt, model_validator

from robustqa.tasks.spec import Options

MAX_LENGTH, STRIDE, MAX_ANSWER_TOKENS = 384, 128, 30
# A window's special tokens, and at least a few tokens each of question and new passage.
WINDOW_RESERVE = 8


class QAOptions(Options):
    title = "Question answering"

    stride: NonNegativeInt | None = None
    """Tokens that neighbouring windows share (default: the checkpoint's, else a third of a window, up to 128)."""
    max_answer_tokens: PositiveInt | None = None
    """Tokens in the longest answer (default: the checkpoint's, else 30)."""
    abstain_threshold: float | None = None
    """Give no answer when that beats the best span's logits by more than this (default: the checkpoint's, else
    always answer). Training on unanswerable questions fits it."""
    answer_style: Literal["fit", "off"] | None = None
    """Whether to learn what the examples' answers look like, and re-rank the best spans by it. off also drops
    the checkpoint's style (default: use the checkpoint's, and fit it anew in training)."""
    mentions: Literal["given", "all"] = "given"
    """Where training counts an answer as found: at its given offset, or wherever the passage has its text."""
    decoder: Literal["correct", "starter"] = "correct"
    """starter repeats the course starter's faults, only for comparison with published scores."""

    @model_validator(mode="after")
    def _windows_advance(self) -> Self:
        max_length = self.max_length or MAX_LENGTH
        if self.stride and self.stride > max_length - WINDOW_RESERVE:
            raise ValueError(f"--stride {self.stride} leaves no room in windows of --max-length {max_length}")
        return self
