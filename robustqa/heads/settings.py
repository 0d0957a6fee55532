"""The heads that can be asked for, and their settings. Imports no torch."""

from typing import Literal, Self

from pydantic import PositiveInt, model_validator

from robustqa.settings import Settings

HEADS = {
    "leopard": "robustqa.heads.leopard:LeopardHead",
    "ridge": "robustqa.heads.ridge:RidgeHead",
    "leopard-ridge": "robustqa.heads.leopard_ridge:LeopardRidgeHead",
}


class HeadSettings(Settings):
    title = "The generated head"

    head: Literal[tuple(HEADS)] | None = None  # type: ignore[valid-type]
    """What writes the output layer from examples (default: the checkpoint's, else leopard, or a ridge for fields)."""
    projection_layers: PositiveInt | None = None
    """Layers in the projection h (default: the checkpoint's, else 2)."""
    mlp_init: Literal["default", "xavier", "prototype"] = "default"
    """How new MLPs start: as PyTorch does, Xavier-normal with bias 0.01, or both as one orthogonal map."""
    pooling: Literal["mean", "attention"] | None = None
    """How the generator pools a class's support examples (default: the checkpoint's, else mean)."""

    @model_validator(mode="after")
    def _generator_can_copy_projection(self) -> Self:
        if self.mlp_init == "prototype" and self.projection_layers == 1:
            raise ValueError("--mlp-init prototype needs --projection-layers 2 or more")
        return self
