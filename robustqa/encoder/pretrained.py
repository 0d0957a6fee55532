"""Loading a model and its tokenizer through transformers, refusing what would only seem to work."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn
from transformers import AutoTokenizer, PretrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from robustqa.encoder.backbone import Tap
from robustqa.errors import InputError, reported_as

STARTER_TOKENIZER = "distilbert/distilbert-base-uncased"
_TOKENIZER_FILES = ("tokenizer.json", "vocab.txt", "vocab.json", "*.model")
# Their task models are the encoder under one linear layer, as `tests/test_families.py` checks.
PLAIN_FAMILIES = {"albert", "bert", "deberta", "deberta-v2", "distilbert", "electra", "mpnet", "roberta", "xlm-roberta"}
# By default transformers downloads and runs GPU kernels, and any attention code that a config names.
NO_FETCHED_CODE = {
    "dtype": torch.float32,
    "trust_remote_code": False,
    "use_kernels": False,
    "attn_implementation": None,
}
# Embedding tables are often padded to a round size, so a tokenizer may be a little smaller than its model.
_MIN_VOCABULARY_SHARE = 0.98


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Its load report calls an expected new head a fault; `load_stock_model` checks the weights itself."""
    verbosity, bars = transformers.logging.get_verbosity(), transformers.logging.is_progress_bar_enabled()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)
        if bars:
            transformers.logging.enable_progress_bar()


@contextmanager
def loading(source: str) -> Iterator[None]:
    with reported_as(lambda cause: f"{source}: cannot load the model: {cause}"), quiet_transformers():
        yield


def load_stock_model(
    source: str, auto_class: Any, head_name: str, revision: str | None = None, whole: bool | None = None
) -> tuple[PreTrainedModel, nn.Linear | None]:
    """The backbone, and the task's output layer if the checkpoint holds a trained one.

    A family that is not known to put that layer straight on its encoder keeps its `whole` task model as the backbone.
    """
    with loading(source):
        model, report = auto_class.from_pretrained(
            source, revision=revision, output_loading_info=True, **NO_FETCHED_CODE
        )
    if not hasattr(model.base_model, "embeddings"):
        raise InputError(f"{source}: a {model.config.model_type} model is not a BERT-like encoder")
    missing = sorted(report["missing_keys"])
    prefix = "" if model.base_model is model else f"{model.base_model_prefix}."
    lost = [key for key in missing if key.startswith(prefix) and "pooler." not in key]
    if lost:
        raise InputError(f"{source}: the checkpoint lacks {len(lost)} of the encoder's weights, such as {lost[0]}")
    unknown = whole is None and bool(prefix) and model.config.model_type not in PLAIN_FAMILIES
    layers = [name for name, part in model.named_children() if isinstance(part, nn.Linear)]
    if (whole or unknown) and len(layers) == 1:
        layer = getattr(model, layers[0])
        setattr(model, layers[0], Tap(layer.out_features))
        return model, None if f"{layers[0]}.weight" in missing else layer
    if unknown and any(not key.startswith(prefix) and key not in missing for key in model.state_dict()):
        raise InputError(f"{source}: the head of a {model.config.model_type} model does not end in one linear layer")
    return model.base_model, None if f"{head_name}.weight" in missing else getattr(model, head_name, None)


def load_tokenizer(source: str, config: PretrainedConfig) -> PreTrainedTokenizerBase:
    folder = Path(source)
    bare = folder.is_dir() and not any(any(folder.glob(pattern)) for pattern in _TOKENIZER_FILES)
    if bare and config.model_type != "distilbert":
        raise InputError(f"{source}: the folder has no tokenizer files; save the model's tokenizer in it")
    # The course starter saves no tokenizer, and AutoTokenizer would invent an empty one.
    name = STARTER_TOKENIZER if bare else source
    with loading(name):
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    if not _MIN_VOCABULARY_SHARE * config.vocab_size <= len(tokenizer) <= config.vocab_size:
        raise InputError(
            f"{source}: the tokenizer of {name} has {len(tokenizer)} tokens but the model has {config.vocab_size}; "
            "save the model's own tokenizer with it"
        )
    if not tokenizer.is_fast:
        raise InputError(f"{source}: the tokenizer gives no character offsets; a fast tokenizer is needed")
    return tokenizer


def gives_segment_ids(tokenizer: PreTrainedTokenizerBase) -> bool:
    """A BERT with RoBERTa's tokenizer has an embedding for a second segment, which it has never seen."""
    return any(tokenizer("a", "a").get("token_type_ids", ()))
