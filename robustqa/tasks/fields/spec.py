"""The settings and defaults of fields. Imports no torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveInt

from robustqa.errors import InputError
from robustqa.tasks.fields.reading import holds_fields, holds_texts, read_sheet, texts_in
from robustqa.tasks.spec import SHARED_PRESETS, Options, Spec
from robustqa.training.settings import Recipe

MAX_LENGTH = 256
BASE_MODEL = "distilbert/distilbert-base-uncased-distilled-squad"
SHIPPED_MODEL = str(Path(__file__).with_name("model"))


class FieldsOptions(Options):
    title = "Fields"

    joined_share: Annotated[float, Field(ge=0, le=1)] = 0.12
    """The share of episodes whose texts are each several joined into one."""
    field_dropout: Annotated[float, Field(ge=0, le=0.5)] = 0.25
    """The share of a domain's fields that an episode does not ask for, on average."""
    cuts: PositiveInt = 1
    """Ways in which an episode with no inner step divides its texts, each with its own head (default: 8 in `train`)."""

    def check_training(self, source: str, examples: Sequence[Any], recipe: Recipe) -> None:
        if examples[0].domain and not recipe.by_dataset:
            raise InputError(f"{source}: each domain has its own fields, so it needs its own head: use --mode multi")


_HEAD = {"mlp_init": "prototype", "inner_steps": 0, "adapt_layers": 0, "tasks_per_update": 1, "probe_episodes": 0}
FIELDS = Spec(
    name="fields",
    task_class="FieldsTask",
    options=FieldsOptions,
    roles=("text", "fields"),
    recognises=holds_texts,
    claims=holds_fields,
    stream=texts_in,
    read=read_sheet,
    folders=("fields", "sheets"),
    defaults={
        "any": _HEAD | {"model": SHIPPED_MODEL, "train_datasets": "*", "eval_datasets": "*"},
        "train": {
            "model": BASE_MODEL,
            "head": "leopard-ridge",
            "rank": 36,
            "lr": 3e-4,
            "head_lr": 3e-3,
            "dropout": 0.25,
        }
        | {"batch_size": 64, "cuts": 8, "max_steps": 3000},
        "train leopard": {"head_lr": 3e-4},  # the other heads' rate is too high for its MLPs
        "finetune": {"update": "adamw", "eval_every": 20},
        "adapt": {"mode": "single", "max_steps": 0},
        "evaluate": {"model": ""},
    },
    presets=SHARED_PRESETS,
)
