"""How a reader adapts to a user's examples when nothing else is said. Imports no torch."""

from typing import Any

from robustqa.training.settings import FAST_FINETUNING

STRONG_READER = "deepset/tinyroberta-squad2"
ALL_LAYERS: dict[str, Any] = {"train_layers": 6, "lr": 3e-5, "batch_size": 16}  # the embeddings stay frozen
RECOMMENDED = ALL_LAYERS | {"model": STRONG_READER, "mode": "baseline", "mentions": "all", "answer_style": "fit"}
_FEW_EXAMPLES = 32


def quick_recipe(has_generator: bool, example_count: int) -> dict[str, Any]:
    recipe = FAST_FINETUNING | {"mode": "single" if has_generator else "baseline", "update": "adamw"}
    return (
        recipe
        | {"head_examples": None}
        | ({"num_epochs": 6, "batch_size": 8} if example_count <= _FEW_EXAMPLES else {})
    )
