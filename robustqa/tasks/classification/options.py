"""The settings of classification. Imports no torch."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from robustqa.errors import InputError
from robustqa.tasks.classification.reading import require_two_classes
from robustqa.tasks.spec import Options
from robustqa.training.settings import Recipe

MAX_LENGTH = 128
Share = Annotated[float, Field(ge=0, le=1)]


class ClassificationOptions(Options):
    title = "Classification"

    text_vector: Literal["mean", "balanced", "cls"] | None = None
    """The mean of the tokens, the mean of a pair's two means, or [CLS] (default: the checkpoint's,
    else balanced)."""
    triplet_weight: Share | None = None
    """The triplet loss's share of the mixed loss (default: the checkpoint's, else 0)."""
    association_share: Share = 0
    """The share of episodes that ask which dataset a text is from."""
    association_datasets: Annotated[int, Field(ge=2)] = 2
    """The datasets in such an episode."""
    head_form: Literal["rows", "prototypes"] | None = None
    """Whether the generator writes the head's rows, or class centres to measure distances to
    (default: the checkpoint's, else rows)."""
    plain_head_start: Literal["random", "logistic"] = "random"
    """In baseline mode, start a new output layer at random, or as a logistic regression."""

    def check_training(self, source: str, examples: Sequence[Any], recipe: Recipe) -> None:
        require_two_classes(source, examples)
        if recipe.episodic and self.association_share and recipe.mode != "multi":
            raise InputError("association tasks need --mode multi; or pass --association-share 0")
