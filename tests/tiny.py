"""Tiny random models, and the data to run them on."""

import json
import string
from functools import cache
from pathlib import Path

import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoConfig, AutoModel, AutoModelForQuestionAnswering, BertTokenizer, RobertaTokenizer

from robustqa.data.squad import read_squad
from robustqa.encoder.hardware import Hardware
from robustqa.qa.task import QATask
from robustqa.training.checkpoint import load_learner

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "robustqa" / "data" / "sample"
SOURCES, TARGETS = "almanac,bulletin", "repairs,recipes"


def sample(name="almanac", folder="indomain_train"):
    return read_squad(SAMPLE / folder / f"{name}.json")


def _texts():
    return [
        text for path in sorted(SAMPLE.glob("*/*.json")) for e in read_squad(path) for text in (e.question, e.context)
    ]


@cache
def word_pieces():
    words = {word for text in _texts() for word in text.lower().split() if word.isalpha()}
    letters = string.ascii_lowercase + string.digits
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.punctuation, *letters]
    tokens += [*(f"##{letter}" for letter in letters), *sorted(words - set(letters))]
    return BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})


@cache
def byte_pairs():
    trained = ByteLevelBPETokenizer()
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    trained.train_from_iterator(_texts(), vocab_size=900, special_tokens=specials, show_progress=False)
    model = json.loads(trained.to_str())["model"]
    return RobertaTokenizer(vocab=model["vocab"], merges=[tuple(pair) for pair in model["merges"]])


def save_tiny_model(folder, model_type="distilbert", span_head=True, dropout=0.1, tokenizer=None):
    tokenizer = tokenizer or (byte_pairs() if "roberta" in model_type or model_type == "mpnet" else word_pieces())
    if model_type == "distilbert":
        shape = {
            "dim": 16,
            "hidden_dim": 32,
            "n_layers": 3,
            "n_heads": 2,
            "dropout": dropout,
            "attention_dropout": dropout,
        }
    else:
        shape = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}
        shape |= {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
    config = AutoConfig.for_model(
        model_type,
        vocab_size=len(tokenizer),
        pad_token_id=tokenizer.pad_token_id,
        max_position_embeddings=66,
        initializer_range=0.3,
        **shape,
    )
    torch.manual_seed(0)
    (AutoModelForQuestionAnswering if span_head else AutoModel).from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def load(folder, precision="fp32", **options):
    return load_learner(folder, QATask, Hardware.choose("cpu", precision), options)


def all_rows(learner, examples):
    features = learner.task.features(examples)
    return features.rows(range(len(features)))


def history(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
