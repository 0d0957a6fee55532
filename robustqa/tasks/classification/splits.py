"""Bansal et al.'s few-shot splits: `<task>/<task>_train_<split>_<k>.json` and `<task>/<task>_eval.json`."""

import random
from pathlib import Path

from robustqa.errors import InputError
from robustqa.tasks.classification.examples import TextExample
from robustqa.tasks.classification.spec import CLASSIFICATION

BENCHMARK_TASKS = (
    *("airline", "conll", "disaster", "emotion", "political_audience", "political_bias", "political_message"),
    *("rating_books", "rating_dvd", "rating_electronics", "rating_kitchen"),
)


def task_folder(data_dir: Path, task: str) -> Path:
    if not (data_dir / task).is_dir():
        raise InputError(f"{data_dir / task}: no such task; `robustqa download --task classification` fetches them")
    return data_dir / task


def read_split(folder: Path, shots: int, split: int) -> list[TextExample]:
    return _read(folder, f"_train_{split}_{shots}.json")


def read_eval(folder: Path, most: int | None) -> list[TextExample]:
    """Every method and split gets the same sample."""
    examples = _read(folder, "_eval.json")
    return examples if most is None or most >= len(examples) else random.Random(0).sample(examples, most)


def _read(folder: Path, ending: str) -> list[TextExample]:
    """conll's files begin with `conll_c`, so only the ending is known."""
    path = min(folder.glob(f"*{ending}"), default=None)
    if path is None:
        raise InputError(f"{folder}: no file *{ending}")
    return list(CLASSIFICATION.examples(path, labels="required"))
