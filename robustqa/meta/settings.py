"""The settings of an episode. Imports no torch."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from robustqa.settings import Settings


class EpisodeSettings(Settings):
    title = "Episodes"

    inner_steps: NonNegativeInt = 7
    """SGD steps in an episode."""
    tasks_per_update: PositiveInt = 4
    """Episodes averaged in one update."""
    support_weight: NonNegativeFloat = 0
    """The weight of the inner steps' own mean loss in the outer one: a Reptile term. With 0 only the query teaches."""
    adapt_layers: NonNegativeInt | None = None
    """Adapt only this many top layers in the inner loop; the others still train (default: adapt all)."""
    inner_lr: Annotated[float, Field(ge=1e-8, le=1)] | None = None
    """Starting step size of the inner loop (default: the checkpoint's, else 0.02)."""
    step_size_lr: NonNegativeFloat = 0.02
    """Peak rate of the log step sizes; 0 fixes them."""
