"""Relations or kinds of question, divided into those to train on, to tune on and to report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.harness import examples_in
from benchmarks.qa_rows import read_relations, row_of
from robustqa.data.files.predictions import write_predictions
from robustqa.tasks.qa.examples import QAExample
from robustqa.tasks.qa.kinds import kinds_of
from robustqa.tasks.qa.spec import IN_DOMAIN

Tasks = Mapping[str, Sequence[QAExample]]
SOURCES = ("relations", "questions")
_TURNS = ("train", "train", "report", "train", "tune", "report", "train")


def read_tasks(data_dir: Path, source: str) -> dict[str, Tasks]:
    """By side. No passage is on two sides."""
    if source == "relations":
        examples = read_relations(data_dir)
        names = [each.relation for each in examples]
    else:
        examples = [each for each in examples_in(data_dir / "qa" / "indomain_train", IN_DOMAIN) if each.answers]
        names = [kind if " " in kind else "" for kind in kinds_of(examples)]
    side_of = {name: _TURNS[at % len(_TURNS)] for at, name in enumerate(sorted(set(names) - {""}))}
    sides, homes = {side: dict[str, list[QAExample]]() for side in _TURNS}, dict[int, str]()
    for name, example in zip(names, examples, strict=True):
        if name and homes.setdefault(example.group, side_of[name]) == side_of[name]:
            sides[side_of[name]].setdefault(name, []).append(example)
    return {side: dict(sorted(tasks.items())) for side, tasks in sides.items()}


def write_folder(tasks: Tasks, folder: Path, apart: bool) -> None:
    """One file for mode fine; or, `apart`, one a task, so that the control has a head for each."""
    files: dict[str, list[dict[str, Any]]] = {}
    for number, examples in enumerate(tasks.values()):
        for each in examples:
            row = {"relation": f"{number:03d}"} | row_of(each)
            files.setdefault(row["relation"] if apart else "all", []).append(row)
    for name, rows in files.items():
        write_predictions(folder / f"{name}.jsonl", rows)
