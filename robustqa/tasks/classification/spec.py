"""Classification's settings, defaults and presets. Imports no torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from robustqa.data.tables.layout import listed
from robustqa.errors import InputError
from robustqa.tasks.classification.reading import holds_texts, read_texts, require_two_classes, texts_in
from robustqa.tasks.spec import ENCODER, FULL_SCALE, SHARED_PRESETS, TOP_TWO_LAYERS, Options, Preset, Spec
from robustqa.training.settings import Recipe

MAX_LENGTH = 128
Share = Annotated[float, Field(ge=0, le=1)]


class ClassificationOptions(Options):
    title = "Classification"

    solver: Literal["steps", "ridge"] | None = None
    """ridge solves for the output layer, with the labels' names as its prior and no gradient step (default: the
    checkpoint's; else ridge for a FILE with no model, preset or training flag; else steps)."""
    classes: Annotated[list[str] | None, BeforeValidator(listed)] = None
    """For that solver: classes that need no example, each a name or "name: description"."""
    text_vector: Literal["mean", "balanced", "cls", "max"] | None = None
    """The mean of the tokens, the mean of a pair's two means, [CLS], or their maximum (default: the model's own,
    else balanced)."""
    prompt: str | None = None
    """What goes before every text (default: the model's own, such as E5's "query: ")."""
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
        if recipe.episodic and self.association_share and not recipe.by_dataset:
            raise InputError("association tasks need --mode multi; or pass --association-share 0")


GLUE = "mnli,mnli_mismatched,mrpc,qnli,qqp,rte,snli,sst2"
_SENTENCE = {"model": "sentence-transformers/distilbert-base-nli-stsb-mean-tokens"}
_SENTIMENT = {"model": "distilbert/distilbert-base-uncased-finetuned-sst-2-english"}
_PROTOTYPES = {"mlp_init": "prototype", "head_form": "prototypes"}
# The figures of LEOPARD's authors. Their starting step size is not among them: at 1e-5 the inner loop is idle.
_AUTHORS: dict[str, Any] = {"batch_size": 10, "lr": 1e-5}


SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SHIPPED_MODEL = str(Path(__file__).with_name("model"))
_OF_STEPS = {*Recipe.model_fields, "preset", "triplet_weight", "plain_head_start"} - {"seed"}


def _solves(given: Mapping[str, Any], own: Mapping[str, Any]) -> list[str]:
    """A caller who names a model or a preset, or says how to train, gets gradient steps."""
    steps = any(given.get(name) for name in _OF_STEPS)
    wanted = given.get("classes") or (not steps and (own.get("solver") == "ridge" or not given.get("model")))
    return ["solve"] * (given["solver"] == "ridge" if given.get("solver") else bool(wanted))


def _paper(association: bool, triplet_weight: float, attention: bool) -> Preset:
    both = {"triplet_weight": triplet_weight, "pooling": "attention" if attention else "mean"}
    train = both | {"text_vector": "mean", "association_share": 0.25 if association else 0}
    return Preset("Grießhaber, Maucher and Vu's ten systems", {"train": train, "finetune": both}, ablation=True)


CLASSIFICATION = Spec(
    name="classification",
    task_class="ClassificationTask",
    options=ClassificationOptions,
    roles=("text", "pair", "label"),
    recognises=holds_texts,
    more_stages=_solves,
    stream=texts_in,
    read=read_texts,
    folders=("glue", "target"),
    defaults={
        "any": {"model": ENCODER, "eval_datasets": "*"},
        "train": _AUTHORS | {"train_datasets": GLUE},
        "finetune": _AUTHORS | {"train_datasets": "*", "update": "sgd", "min_steps": 200, "eval_every": 20},
        "adapt": TOP_TWO_LAYERS
        | {"mode": "baseline", "update": "adamw", "batch_size": 16, "plain_head_start": "logistic", "min_steps": 12},
        "solve": {"model": SHIPPED_MODEL, "solver": "ridge", "max_steps": 0},
        "generator": {"min_steps": 30},  # a logistic start is already fitted, and a generated one is not
        "evaluate": {"model": ""},
    },
    presets={
        "cpu": Preset(
            "faster: the top two layers",
            {
                "train": TOP_TWO_LAYERS | {"inner_steps": 1, "tasks_per_update": 2, "max_examples": 10_800},
                "finetune": TOP_TWO_LAYERS | {"update": "adamw", "min_steps": 30},
            },
        ),
        "full": Preset("the papers' scale", {"train": _AUTHORS | {"num_epochs": 1} | FULL_SCALE}),
        "sentiment": Preset("start from a sentiment encoder", {"train": _SENTIMENT, "finetune": _SENTIMENT}),
        "sentence": Preset("start from a sentence encoder", {"train": _SENTENCE, "finetune": _SENTENCE}),
        "prototype": Preset(
            "a generator that works before it is trained",
            {"train": _PROTOTYPES | {"head_lr": 1e-4}, "finetune": _PROTOTYPES},
        ),
        **SHARED_PRESETS,
        "leopard": _paper(False, 0, False),
        "alpha": _paper(False, 0.5, False),
        "beta": _paper(False, 0, True),
        "gamma": _paper(False, 0.5, True),
        "delta": _paper(True, 0, False),
        "epsilon": _paper(True, 0, True),
        "zeta": _paper(True, 0.5, False),
        "eta": _paper(True, 0.5, True),
        "theta": _paper(False, 0.1, False),
        "iota": _paper(False, 1, False),
    },
)
