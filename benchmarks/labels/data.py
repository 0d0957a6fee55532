"""The label sets: those to train on, those held out for tuning, and those that are scored."""

import json
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from robustqa.data.files.predictions import write_predictions
from robustqa.tasks.classification.examples import TextExample
from robustqa.tasks.classification.spec import CLASSIFICATION

# Whole families of the training sets, so that no training set shares a source with one of these.
TUNING = ("counsel_topics", "dstc11_finance", "dstc11_insurance", "isarcasm", "poem_sentiment", "reframing_strategies")
TUNING += ("sib200", "web_genres", "abstract_roles", "casino_negotiation")  # type: ignore[assignment]
RESULTS = Path(__file__).parents[1] / "results"
POOL, SCORED, _VALIDATED = 20, 300, 4
Examples = Sequence[TextExample]


def read(path: Path) -> list[TextExample]:
    rows = map(json.loads, path.read_bytes().splitlines())
    return [TextExample("", row["text"], row.get("text2"), row.get("label") or tuple(row["labels"])) for row in rows]


def label_sets(data_dir: Path, tuning: bool) -> dict[str, Examples]:
    if tuning:
        return {name: read(data_dir / "labels" / "train" / f"{name}.jsonl") for name in TUNING}
    sets: dict[str, Examples] = {path.stem: read(path) for path in sorted(data_dir.glob("labels/val/*.jsonl"))}
    return sets | {"banking77": CLASSIFICATION.examples(data_dir / "classification" / "banking77" / "train.csv")}


def write_folders(data_dir: Path, folder: Path, held_out: Sequence[str]) -> None:
    """`train` and `val`, as `robustqa train` reads them."""
    for path in (path for path in data_dir.glob("labels/train/*.jsonl") if path.stem not in held_out):
        rows = [
            {"text": own.first, "label": own.label} | ({"text_pair": own.second} if own.second else {})
            for own in read(path)
        ]
        write_predictions(folder / "train" / path.name, rows[_VALIDATED:])
        write_predictions(folder / "val" / path.name, rows[:_VALIDATED])


def texts_of(examples: Examples) -> list[Any]:
    return [each.texts for each in examples]


def split(examples: Examples) -> tuple[list[list[TextExample]], list[TextExample]]:
    """Each class's pool to draw support from, and the scored rows."""
    by_label: dict[Any, list[TextExample]] = {}
    for each in random.Random(0).sample(distinct := list({own.group: own for own in examples}.values()), len(distinct)):
        by_label.setdefault(each.label, []).append(each)
    classes = [own for own in by_label.values() if len(own) > POOL]
    others = [each for own in classes for each in own[POOL:]]
    return [own[:POOL] for own in classes], random.Random(0).sample(others, min(SCORED, len(others)))


def draw(pools: Sequence[Examples], k: int, seed: int) -> list[TextExample]:
    rng = random.Random(seed)
    return [each for pool in pools for each in rng.sample(pool, k)]
