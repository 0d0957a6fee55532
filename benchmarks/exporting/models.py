"""A model of each task with its scored rows, and its exports."""

import csv
from pathlib import Path
from typing import Any

import robustqa
from benchmarks.labels.data import draw, read, split
from robustqa.data.files.predictions import write_predictions
from robustqa.tasks.classification.spec import CLASSIFICATION
from robustqa.tasks.fields.spec import FIELDS
from robustqa.tasks.qa.spec import OUT_OF_DOMAIN, QA, STRONG_READER

TASKS, PRECISIONS = ("qa", "fields", "classification"), ("fp32", "int8")


def questions(data_dir: Path, split: str) -> list[Any]:
    return [
        own for name in OUT_OF_DOMAIN.split(",") for own in QA.examples(data_dir / "qa" / f"oodomain_{split}" / name)
    ]


def scored_examples(task: str, data_dir: Path) -> list[Any]:
    if task == "qa":
        return questions(data_dir, "val")
    if task == "fields":
        return list(FIELDS.examples(data_dir / "fields" / "sheets" / "cinema_val.csv"))
    path = data_dir / "labels" / "val" / "hwu64.jsonl"
    pooled = {each.group for pool in split(read(path))[0] for each in pool}
    return [each for each in CLASSIFICATION.examples(path) if each.group not in pooled]


def as_row(example: Any) -> dict[str, str]:
    if hasattr(example, "question"):
        return {"question": example.question, "context": example.context}
    return {"text": getattr(example, "text", None) or example.first}


def exported(task: str, precision: str, data_dir: Path, work: Path) -> Path:
    """The default reader, 64 rows of a sheet, or eight examples of 64 intents. int8 is fitted to no scored row."""
    if not (output := work / f"{task}-{precision}").exists():
        model, file = work / f"{task}-01", work / f"{task}.jsonl"
        if task == "qa":
            write_predictions(file, map(as_row, questions(data_dir, "train")[::-1][::16]))
        elif task == "fields":
            with (data_dir / "fields" / "sheets" / "cinema_train.csv").open(encoding="utf-8") as sheet:
                write_predictions(file, csv.DictReader(sheet))
        else:
            support = draw(split(read(data_dir / "labels" / "val" / "hwu64.jsonl"))[0], 8, 0)
            write_predictions(
                file, (as_row(each) | {"label": each.label} for at in range(8) for each in support[at::8])
            )
        if task != "qa" and not model.exists():
            robustqa.finetune(file, save_dir=work, precision="fp32")
        source = STRONG_READER if task == "qa" else model
        robustqa.export(file, model=source, output=output, format="onnx", int8=precision == "int8")
    return output / "onnx"
