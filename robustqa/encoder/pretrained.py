"""Loading a model and its tokenizer through transformers, refusing what would only seem to work."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer
from torch import nn
from transformers import AutoTokenizer, PretrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from robustqa.errors import InputError, reported_as

STARTER_TOKENIZER = "distilbert/distilbert-base-uncased"
_TOKENIZER_FILES = ("tokenizer.json", "vocab.txt", "vocab.json", "*.model")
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
    source: str, auto_class: Any, head_name: str, revision: str | None = None
) -> tuple[PreTrainedModel, nn.Linear | None]:
    """The backbone, and the output layer of that name if the checkpoint holds a trained one."""
    with loading(source):
        model, report = auto_class.from_pretrained(
            source, revision=revision, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
        )
    if not hasattr(model.base_model, "embeddings"):
        raise InputError(f"{source}: a {model.config.model_type} model is not a BERT-like encoder")
    missing = sorted(report["missing_keys"])
    prefix = "" if model.base_model is model else f"{model.base_model_prefix}."
    lost = [key for key in missing if key.startswith(prefix) and "pooler." not in key]
    if lost:
        raise InputError(f"{source}: the checkpoint lacks {len(lost)} of the encoder's weights, such as {lost[0]}")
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


def text_only_tokenizer(tokenizer: PreTrainedTokenizerBase) -> Tokenizer:
    """A private copy: a saved tokenizer may carry truncation and padding, and "[SEP]" in a text is just text."""
    private = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    private.no_truncation()
    private.no_padding()
    private.encode_special_tokens = True
    return private
