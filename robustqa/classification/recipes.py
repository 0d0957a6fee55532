"""Classification's defaults and presets, by command. Imports no torch."""

from typing import Any

from robustqa.training.settings import FULL_SCALE

ENCODER = "distilbert/distilbert-base-uncased"
SENTENCE_ENCODER = "sentence-transformers/distilbert-base-nli-stsb-mean-tokens"
SENTIMENT_ENCODER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
GLUE = "mnli,mnli_mismatched,mrpc,qnli,qqp,rte,snli,sst2"

Stages = dict[str, dict[str, Any]]

_PROTOTYPES = {"mlp_init": "prototype", "head_form": "prototypes"}
_ALL = {"eval_datasets": "*"}

# The figures of LEOPARD's authors. Their starting step size is not among them: at 1e-5 the inner loop is idle.
DEFAULTS: Stages = {
    "train": {"model": ENCODER, "train_datasets": GLUE, "batch_size": 10, "lr": 1e-5} | _ALL,
    "finetune": {
        "model": ENCODER,
        "train_datasets": "*",
        "batch_size": 10,
        "lr": 1e-5,
        "update": "sgd",
        "min_steps": 200,
        "eval_every": 20,
    }
    | _ALL,
    "evaluate": _ALL,
}


def _paper(association: bool, triplet_weight: float, attention: bool) -> Stages:
    both = {"triplet_weight": triplet_weight, "pooling": "attention" if attention else "mean"}
    return {"train": both | {"text_vector": "mean", "association_share": 0.25 if association else 0}, "finetune": both}


PRESETS: dict[str, Stages] = {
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
    "cpu": {
        "train": {"train_layers": 2, "lr": 1e-4, "inner_steps": 1, "tasks_per_update": 2, "max_examples": 10_800},
        "finetune": {"train_layers": 2, "lr": 1e-4, "update": "adamw", "min_steps": 30},
    },
    "prototype": {"train": _PROTOTYPES | {"head_lr": 1e-4}, "finetune": _PROTOTYPES},
    "sentence": {"train": {"model": SENTENCE_ENCODER}, "finetune": {"model": SENTENCE_ENCODER}},
    "sentiment": {"train": {"model": SENTIMENT_ENCODER}, "finetune": {"model": SENTIMENT_ENCODER}},
    "full": {"train": {"batch_size": 10, "lr": 1e-5, "num_epochs": 1} | FULL_SCALE},
}


QUICK_OPTIONS = {"plain_head_start": "logistic"}
# The benchmark's reference: a new output layer at random, and one rate for everything.
PLAIN_FINETUNING: dict[str, Any] = {"mode": "baseline", "batch_size": 10, "lr": 5e-5, "num_epochs": 5, "min_steps": 30}


def quick_recipe(has_generator: bool, example_count: int) -> dict[str, Any]:
    """How a classifier adapts to a user's examples when nothing else is said."""
    return {
        "mode": "single" if has_generator else "baseline",
        "update": "adamw",
        "head_examples": None,
        "batch_size": 16,
        "train_layers": 2,
        "lr": 1e-4,
        "num_epochs": 3,
        "min_steps": 30 if has_generator else 12,  # a logistic start is already fitted
    }
