"""The settings of classification. Imports no torch."""

from typing import Annotated, Literal

from pydantic import Field

from robustqa.training.settings import Settings

MAX_LENGTH = 128
Share = Annotated[float, Field(ge=0, le=1)]


class ClassificationOptions(Settings):
    max_length: Annotated[int, Field(ge=16)] | None = None
    """Tokens of a text or a pair that are read (default: the checkpoint's, else 128)."""
    text_vector: Literal["mean", "balanced", "cls"] | None = None
    """Classification: the mean of the tokens, the mean of a pair's two means, or [CLS] (default: the checkpoint's,
    else balanced)."""
    triplet_weight: Share | None = None
    """Classification: the triplet loss's share of the mixed loss (default: the checkpoint's, else 0)."""
    association_share: Share = 0
    """Classification: the share of episodes that ask which dataset a text is from."""
    association_datasets: Annotated[int, Field(ge=2)] = 2
    """Classification: the datasets in such an episode."""
    head_form: Literal["rows", "prototypes"] | None = None
    """Classification: whether the generator writes the head's rows, or class centres to measure distances to
    (default: the checkpoint's, else rows)."""
    plain_head_start: Literal["random", "logistic"] = "random"
    """Classification, baseline mode: start a new output layer at random, or as a logistic regression."""
