"""Question answering's defaults and presets. Imports no torch."""

from typing import Any

from robustqa.tasks.qa.options import QAOptions
from robustqa.tasks.qa.reading import holds_questions, questions_in, read_questions
from robustqa.tasks.spec import ENCODER, FULL_SCALE, SHARED_PRESETS, TOP_TWO_LAYERS, Preset, Spec

SQUAD_MODEL = "distilbert/distilbert-base-uncased-distilled-squad"
STRONG_READER = "deepset/tinyroberta-squad2"
IN_DOMAIN, OUT_OF_DOMAIN = "squad,nat_questions,newsqa", "race,relation_extraction,duorc"
ALL_LAYERS: dict[str, Any] = {"train_layers": 6, "lr": 3e-5, "batch_size": 16}  # the embeddings stay frozen
RECOMMENDED = ALL_LAYERS | {"model": STRONG_READER, "mode": "baseline", "mentions": "all", "answer_style": "fit"}
_CPU = TOP_TWO_LAYERS | {"inner_steps": 3, "tasks_per_update": 3}

QA = Spec(
    name="qa",
    task_class="QATask",
    options=QAOptions,
    roles=("question", "context", "answer"),
    recognises=holds_questions,
    stream=questions_in,
    read=read_questions,
    folders=("indomain", "oodomain"),
    defaults={
        "any": {"eval_datasets": OUT_OF_DOMAIN},
        "train": {"model": ENCODER, "train_datasets": IN_DOMAIN},
        "finetune": {"model": SQUAD_MODEL, "train_datasets": OUT_OF_DOMAIN, "update": "adamw", "eval_every": 5},
        "adapt": RECOMMENDED,
        "few": {"num_epochs": 6},
        "predict": {"model": STRONG_READER},
    },
    presets={
        "recommended": Preset("the most accurate fine-tuning, and a file's default", {"finetune": RECOMMENDED}),
        "cpu": Preset(
            "faster: the top two layers",
            {"train": _CPU | {"model": SQUAD_MODEL, "batch_size": 8, "max_examples": 14_400}, "finetune": _CPU},
        ),
        "full": Preset("the papers' scale", {"train": {"batch_size": 16, "lr": 3e-5, "num_epochs": 3} | FULL_SCALE}),
        **SHARED_PRESETS,
    },
)
