"""The settings of training. Each field is also a command-line flag, and its docstring is the flag's help."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

Seed = Annotated[int, Field(ge=0, lt=2**32)]
FAST_FINETUNING: dict[str, Any] = {"train_layers": 2, "lr": 1e-4}
FULL_SCALE: dict[str, Any] = {
    "train_layers": None,
    "max_examples": None,
    "inner_steps": 7,
    "tasks_per_update": 4,
    "eval_every": 250,
}


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )


class Recipe(Settings):
    """Everything that decides the trained weights, given a model and data."""

    mode: Literal["baseline", "single", "multi"] = "multi"
    """baseline: plain training. single: LEOPARD, all datasets as one task. multi: each dataset a task."""
    update: Literal["episodes", "adamw", "sgd"] = "episodes"
    """How single and multi learn. episodes: meta-training. adamw, sgd: generate the heads once, then take
    AdamW steps at --lr, or SGD steps at the learned step sizes."""
    batch_size: PositiveInt = 16
    """Windows in a batch, and in each support and query batch."""
    num_epochs: PositiveInt = 3
    """An epoch draws as many windows as the training data holds."""
    max_examples: PositiveInt | None = None
    """Shorten the run so that it draws about this many windows at most."""
    min_steps: NonNegativeInt = 0
    """Lengthen the run to this many updates, where the epochs of a small dataset give fewer."""
    max_steps: NonNegativeInt | None = None
    """Make exactly this many updates, whatever the epochs."""
    lr: PositiveFloat = 3e-5
    """Peak rate of the encoder and a plain output layer, with 10% warm-up and linear decay."""
    head_lr: PositiveFloat = 1e-3
    """Peak rate of the generator, the projection, the gate and generated heads."""
    train_layers: NonNegativeInt | None = None
    """Train only this many top layers; freeze the others and the embeddings (default: freeze nothing)."""
    adapt_layers: NonNegativeInt | None = None
    """Adapt only this many top layers in the inner loop; the others still train (default: adapt all)."""
    inner_steps: NonNegativeInt = 7
    """SGD steps in an episode."""
    tasks_per_update: PositiveInt = 4
    """Episodes averaged in one update."""
    inner_lr: Annotated[float, Field(ge=1e-8, le=1)] | None = None
    """Starting step size of the inner loop (default: the checkpoint's, else 0.02)."""
    step_size_lr: NonNegativeFloat = 0.02
    """Peak rate of the log step sizes; 0 fixes them."""
    projection_layers: PositiveInt | None = None
    """Layers in the projection h (default: the checkpoint's, else 2)."""
    mlp_init: Literal["default", "xavier", "prototype"] = "default"
    """How new MLPs start: as PyTorch does, Xavier-normal with bias 0.01, or both as one orthogonal map."""
    pooling: Literal["mean", "attention"] | None = None
    """How the generator pools a class's support examples (default: the checkpoint's, else mean)."""
    head_examples: PositiveInt | None = 64
    """Training rows that a stored head is made from, at most."""
    seed: Seed = 42
    """Seed of the sampling, the dropout and new weights."""

    @model_validator(mode="after")
    def _generator_can_copy_projection(self) -> Self:
        if self.mlp_init == "prototype" and self.projection_layers not in (None, 2):
            raise ValueError("--mlp-init prototype needs --projection-layers 2")
        return self

    @property
    def episodic(self) -> bool:
        return self.mode != "baseline" and self.update == "episodes"

    @property
    def by_sgd(self) -> bool:
        return self.mode != "baseline" and self.update == "sgd"


class Monitoring(Settings):
    """What a run records as it goes."""

    eval_every: PositiveInt = 4000
    """Updates between validations. Step 0 and the last step are always validated."""
    probe_episodes: NonNegativeInt = 4
    """Episodes of each task on which a validation measures the query loss before and after adaptation."""
    visualize_predictions: bool = False
    """Write some validation predictions to TensorBoard."""
    num_visuals: NonNegativeInt = 10
    """How many predictions to write."""
    keep: Literal["best", "last"] = "best"
    """Which validated step the checkpoint holds."""
    only_changes: bool = False
    """Save only what differs from --model, with that model's name and revision."""
    save_every: PositiveInt = 1000
    """Updates between saves of the state that --resume continues from."""
    save_minutes: NonNegativeFloat = 5
    """Minutes between those saves, where that is sooner."""
