"""Question answering's settings, defaults and presets. Imports no torch."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from robustqa.tasks.qa.reading import holds_questions, questions_in, read_questions
from robustqa.tasks.spec import ENCODER, FULL_SCALE, SHARED_PRESETS, TOP_TWO_LAYERS, Options, Preset, Spec, Stages

MAX_LENGTH, STRIDE, MAX_ANSWER_TOKENS = 384, 128, 30
# A window's special tokens, and at least a few tokens each of question and new passage.
WINDOW_RESERVE = 8


class QAOptions(Options):
    title = "Question answering"

    stride: NonNegativeInt | None = None
    """Tokens that neighbouring windows share (default: the checkpoint's, else a third of a window, up to 128)."""
    max_answer_tokens: PositiveInt | None = None
    """Tokens in the longest answer (default: the checkpoint's, else 30; more if the training answers need it)."""
    abstain_threshold: float | None = None
    """Give no answer when that beats the best span's logits by more than this (default: the checkpoint's, else
    always answer). Training on unanswerable questions fits it."""
    answer_style: Literal["fit", "off"] | None = None
    """Whether to learn what the examples' answers look like, and re-rank the best spans by it. off also drops
    the checkpoint's style (default: use the checkpoint's, and fit it anew in training)."""
    mentions: Literal["given", "all"] = "given"
    """Where training counts an answer as found: at its given offset, or wherever the passage has its text."""
    excerpt: NonNegativeInt | None = None
    """Train on one window of this many tokens a question, cut around its answer and the reader's best wrong answer.
    0 trains on every window of the passage."""
    question_dropout: Annotated[float, Field(ge=0, le=1)] = 0
    """The share of episodes whose questions are hidden, so that only the support set says what is asked."""
    decoder: Literal["correct", "starter"] = "correct"
    """starter repeats the course starter's faults, only for comparison with published scores."""

    @model_validator(mode="after")
    def _windows_advance(self) -> Self:
        max_length = self.max_length or MAX_LENGTH
        if self.stride and self.stride > max_length - WINDOW_RESERVE:
            raise ValueError(f"--stride {self.stride} leaves no room in windows of --max-length {max_length}")
        return self


SQUAD_MODEL = "distilbert/distilbert-base-uncased-distilled-squad"
STRONG_READER = "deepset/tinyroberta-squad2"
IN_DOMAIN, OUT_OF_DOMAIN = "squad,nat_questions,newsqa", "race,relation_extraction,duorc"
ALL_LAYERS: dict[str, Any] = {"train_layers": 6, "lr": 3e-5, "batch_size": 16}  # the embeddings stay frozen
RECOMMENDED = ALL_LAYERS | {"model": STRONG_READER, "mode": "baseline", "mentions": "all", "answer_style": "fit"}
# Train hard on little text, and then go part of the way back to the start.
RECOMMENDED |= {"excerpt": 192, "mix": 0.6, "batch_size": 8, "num_epochs": 2, "lr": 5e-5}
_BY_DATA: Stages = {"few": {"batch_size": 4, "num_epochs": 4, "lr": 3e-5}, "short": {"num_epochs": 6}}
SHORT_PASSAGES, SHORT_CHARACTERS = "short_passages", 300  # on average; three times the epochs then cost no more
_CPU = TOP_TWO_LAYERS | {"inner_steps": 3, "tasks_per_update": 3}
_SCRATCH = TOP_TWO_LAYERS | {"head_lr": 1e-4, "mentions": "all", "val_examples": 48, "keep": "last"}
_SMALL_UPDATES = {"excerpt": 96, "batch_size": 6, "inner_steps": 1, "tasks_per_update": 1, "support_weight": 1}
_FAST_START = {"lr": 3e-4, "head_lr": 3e-4, "mlp_init": "prototype"}

QA = Spec(
    name="qa",
    task_class="QATask",
    options=QAOptions,
    roles=("question", "context", "answer"),
    recognises=holds_questions,
    more_stages=lambda given, own: ["short"] if own.get(SHORT_PASSAGES) else [],
    stream=questions_in,
    read=read_questions,
    folders=("indomain", "oodomain"),
    defaults={
        "any": {"eval_datasets": OUT_OF_DOMAIN},
        "train": {"model": ENCODER, "train_datasets": IN_DOMAIN},
        "finetune": {"model": SQUAD_MODEL, "train_datasets": OUT_OF_DOMAIN, "update": "adamw", "eval_every": 5},
        "adapt": RECOMMENDED,
        **_BY_DATA,
        "predict": {"model": STRONG_READER},
    },
    presets={
        "recommended": Preset(
            "the most accurate fine-tuning, and a file's default", {"finetune": RECOMMENDED, **_BY_DATA}
        ),
        "cpu": Preset(
            "faster: the top two layers",
            {
                "train": _CPU | {"model": SQUAD_MODEL, "batch_size": 8, "max_examples": 14_400, "val_examples": 100},
                "finetune": _CPU | {"mix": 1},
            },
        ),
        "scratch": Preset(
            "from plain DistilBERT on a CPU, in 500 small updates",
            {
                "train": _SCRATCH | _SMALL_UPDATES | _FAST_START | {"max_examples": 9000},
                "finetune": _SCRATCH | {"excerpt": 192, "batch_size": 8, "num_epochs": 2, "min_steps": 24},
            },
        ),
        "full": Preset("the papers' scale", {"train": {"batch_size": 16, "lr": 3e-5, "num_epochs": 3} | FULL_SCALE}),
        **SHARED_PRESETS,
    },
)
