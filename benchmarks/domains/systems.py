"""The systems that are compared."""

import json
from typing import Any, Literal

from robustqa.settings import Settings
from robustqa.tasks.qa.spec import ALL_LAYERS, QA, SQUAD_MODEL

SEEDS_BY_SHOTS = {16: (1, 2, 3), 127: (1,)}


class System(Settings):
    model: str | None = None
    """Another start than the benchmark's."""
    multi_task: bool = False
    """First, one epoch on the in-domain questions that the style's prior is meta-trained on."""
    finetune: dict[str, Any] | None = None
    """What differs from training the top two layers. None takes no gradient step."""
    penalties: tuple[float, ...] = ()
    """Of a ridge head. Cross-validation on the k examples chooses one."""
    mentions: Literal["given", "all"] = "given"
    style: Literal["hand-set", "meta-learned"] | None = None
    wrong_domain: bool = False
    """The style is written from another domain's examples."""

    product: dict[str, Any] | None = None
    """In place of `finetune` and `mentions`: flags of `robustqa finetune FILE`, whose defaults depend on the data.
    With the check, the style is the product's own too."""

    @property
    def identity(self) -> str:
        defaults = (
            {"defaults": [QA.defaults[at] for at in ("adapt", "few", "short")]} if self.product is not None else {}
        )
        return json.dumps(self.model_dump(exclude_defaults=True) | defaults, sort_keys=True)

    @property
    def trains(self) -> bool:
        return self.finetune is not None or self.product is not None

    def draws(self, shots: int) -> list[tuple[int, int]]:
        """The (k, seed) of each run. A system that does not adapt has one run for every k."""
        adapts = self.trains or self.style is not None
        return [(shots, seed) for seed in SEEDS_BY_SHOTS[shots]] if adapts else [(0, 0)]


SYSTEMS = {
    "distilbert": System(model=SQUAD_MODEL),
    "zero-shot": System(),
    "plain": System(finetune=ALL_LAYERS),
    "multi-task": System(multi_task=True, finetune=ALL_LAYERS),
    "mentions": System(finetune=ALL_LAYERS, mentions="all"),
    "hand-set-prior": System(finetune=ALL_LAYERS, mentions="all", style="hand-set"),
    "whole-windows": System(finetune=ALL_LAYERS, mentions="all", style="meta-learned"),
    "recommended": System(product={"check": False}, style="meta-learned"),
    "checked": System(product={"check": True}, style="meta-learned"),
    "cautious": System(product={"check": False, "mix": 0.3}, style="meta-learned"),
    "ridge": System(
        finetune={"mode": "single", "head": "ridge", "train_layers": 0, "max_steps": 0, "head_examples": None},
        penalties=(1e4, 300, 10, 0.3),
    ),
    "wrong-domain": System(finetune=ALL_LAYERS, mentions="all", style="meta-learned", wrong_domain=True),
    "plain-top-2": System(finetune={}),
    "whole-windows-top-2": System(finetune={}, mentions="all", style="meta-learned"),
    "style-only": System(style="meta-learned"),
    "style-only-hand-set": System(style="hand-set"),
    "style-only-wrong-domain": System(style="meta-learned", wrong_domain=True),
}
