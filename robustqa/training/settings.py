"""The settings of training. Imports no torch."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from robustqa.heads.settings import HeadSettings
from robustqa.meta.settings import EpisodeSettings
from robustqa.settings import Seed, Settings


class Recipe(EpisodeSettings, HeadSettings):
    """Everything that decides the trained weights, given a model and data."""

    title = "Training"

    mode: Literal["baseline", "single", "multi", "fine"] = "multi"
    """baseline is plain training; single and multi are LEOPARD, on all datasets as one task or on each. fine
    is multi, with each episode drawn from one relation or one kind of question."""
    update: Literal["episodes", "adamw", "sgd"] = "episodes"
    """How single and multi learn. episodes: meta-training. adamw, sgd: generate the heads once, then take
    AdamW steps at --lr, or SGD steps at the learned step sizes."""
    batch_size: PositiveInt = 16
    """Windows in a batch, and in each support and query batch."""
    num_epochs: PositiveInt = 3
    """Passes over the data. An epoch draws as many windows as the training data holds."""
    max_examples: PositiveInt | None = None
    """Shorten the run so that it draws about this many windows at most."""
    min_steps: NonNegativeInt = 0
    """Lengthen the run to this many updates, where the epochs of a small dataset give fewer."""
    max_steps: NonNegativeInt | None = None
    """Make exactly this many updates, whatever the epochs."""
    lr: PositiveFloat = 3e-5
    """Peak rate of the encoder and a plain output layer. It has 10% warm-up and linear decay."""
    head_lr: PositiveFloat = 1e-3
    """Peak rate of the generator, the projection, the gate and generated heads."""
    mix: Annotated[float, Field(gt=0, le=1)] = 1
    """Keep this share of what training changed in a model that could already predict. Below 1, a FILE's check also
    tries half of that share, and the whole change, where that is quick."""
    dropout: Annotated[float, Field(ge=0, lt=1)] | None = None
    """The rate of the encoder's dropout layers in this training (default: the model's own, which is what is saved)."""
    train_layers: NonNegativeInt | None = None
    """Train only this many top layers. The others and the embeddings are frozen; null freezes nothing."""
    rank: PositiveInt | None = None
    """Change each weight matrix by one of this rank, and freeze the embeddings. --only-changes is then small."""
    head_examples: PositiveInt | None = 64
    """Training rows that a stored head is made from, at most."""
    seed: Seed = 42
    """Seed of the sampling, the dropout and new weights."""

    @property
    def episodic(self) -> bool:
        return self.mode != "baseline" and self.update == "episodes"

    @property
    def by_dataset(self) -> bool:
        """Whether each dataset has a head of its own."""
        return self.mode in ("multi", "fine")

    @property
    def method(self) -> str:
        return f"mode {self.mode}" + ("" if self.mode == "baseline" else f" (update {self.update})")

    @property
    def by_sgd(self) -> bool:
        return self.mode != "baseline" and self.update == "sgd"


class Monitoring(Settings):
    title = "Validating and saving"

    eval_every: PositiveInt = 4000
    """Updates between validations. Step 0 and the last step are always validated."""
    val_examples: PositiveInt | None = None
    """Validate on a fixed random sample of this many examples of each dataset (default: all)."""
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
