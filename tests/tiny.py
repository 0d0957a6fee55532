"""Tiny random models, and the data to run them on."""

import csv
import json
import random
import string
from functools import cache
from pathlib import Path

import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoConfig, AutoModel, AutoModelForQuestionAnswering, BertTokenizer, RobertaTokenizer

from robustqa.encoder.hardware import Hardware
from robustqa.tasks.classification.spec import CLASSIFICATION
from robustqa.tasks.qa.spec import QA
from robustqa.tasks.qa.task import QATask
from robustqa.training.checkpoint import load_learner

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "robustqa" / "data" / "sample"
SOURCES, TARGETS = "almanac,bulletin", "repairs,recipes"


def sample(name="almanac", folder="indomain_train"):
    return read_questions(SAMPLE / folder / f"{name}.json")


def _texts():
    return [
        text
        for path in sorted(SAMPLE.glob("*/*.json"))
        for e in read_questions(path)
        for text in (e.question, e.context)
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
    tokenizer = tokenizer or (
        byte_pairs() if "roberta" in model_type or model_type in ("mpnet", "longformer") else word_pieces()
    )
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
    if model_type == "longformer":
        shape |= {"attention_window": 4, "sep_token_id": tokenizer.sep_token_id}
    if model_type == "modernbert":
        shape |= dict.fromkeys(("bos_token_id", "cls_token_id", "eos_token_id", "sep_token_id"), 2)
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


TOPICS = {"water": "river lake bridge", "food": "bread flour salt", "tools": "pump valve bolt"}


def labelled_texts(per_class, seed=0, labels=tuple(TOPICS)):
    """Texts that a few words give away, and their labels."""
    rng = random.Random(seed)
    classes = [number for _ in range(per_class) for number in range(len(labels))]
    words = [text.split() for text in TOPICS.values()]
    texts = [" ".join([*rng.choices(words[number], k=6), str(rng.randrange(1000))]) for number in classes]
    return texts, [labels[number] for number in classes]


FILLER = ["the", "and", "with", "from", "was", "for"]


def orders(count, seed=0, filler=4):
    """Texts with a number and a capitalised name, which even a random encoder's head can find by their shape."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        row = {"amount": str(rng.randrange(10, 99)), "place": rng.choice(["River Lake", "Bridge Pump", None])}
        words = [[*rng.choices(FILLER, k=filler), value] for value in rng.sample(list(row.values()), 2)]
        rows.append({"text": " ".join(filter(None, [*words[0], *words[1], "was"])), **row})
    return rows


def write_texts(path, texts, labels):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = [{"sentence1": text, "label": label} for text, label in zip(texts, labels, strict=True)]
    path.write_text(json.dumps(rows) if path.suffix == ".json" else "".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def read_questions(path, layout=None, labels="optional"):
    return QA.examples(path, layout, labels)


def read_texts(path):
    return CLASSIFICATION.examples(path)
