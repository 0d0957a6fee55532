"""The training domains, those held out for tuning, and the sheets."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from random import Random
from typing import Any

from robustqa.data import read_datasets
from robustqa.data.files.predictions import write_predictions
from robustqa.tasks.fields.episodes import with_fields
from robustqa.tasks.fields.examples import FieldExample, Mark
from robustqa.tasks.fields.spec import FIELDS

SHEETS = ("restaurants", "playlists", "weather", "music", "cinema", "anatomy", "receipts", "contracts")
HELD_OUT = ("commands/transport", "commands/email", "dialogues/homes", "dialogues/services")
HELD_OUT += ("crossner/literature", "papers/computing")  # type: ignore[assignment]
_VALIDATED, SCORED = 8, 150
Row = dict[str, Any]
Sheet = tuple[Sequence[FieldExample], Sequence[FieldExample]]


def write_folders(data_dir: Path, folder: Path, relations: bool = False) -> None:
    """fields_train and fields_val, as `train --task fields` reads them, without the held-out domains."""
    for path in [*sorted((data_dir / "train").glob("*.jsonl")), *[data_dir / "relations.jsonl"] * relations]:
        domains: dict[str, list[Row]] = {}
        rows = map(json.loads, path.read_bytes().splitlines())
        for row in _as_fields(rows) if path.parent == data_dir else rows:
            if f"{path.stem}/{row['domain']}" not in HELD_OUT:
                domains.setdefault(row["domain"], []).append(row)
        for split, part in {"train": slice(_VALIDATED, None), "val": slice(_VALIDATED)}.items():
            write_predictions(
                folder / f"fields_{split}" / path.name, (row for own in domains.values() for row in own[part])
            )


def _as_fields(questions: Iterable[Row]) -> Iterator[Row]:
    """Each of Wikipedia's relations as a domain of two fields. The other rows are news text under copyright."""
    for row in questions:
        text, subject, answers = row["context"], row["question"].rpartition(": ")[0], row["answers"]
        if row["field"].startswith("wiki.") and text.count(subject) == 1:
            values = (
                (text.index(subject), subject, "subject"),
                (answers["answer_start"][0], answers["text"][0], "value"),
            )
            spans = [[start, start + len(value), name] for start, value, name in values]
            yield {"domain": row["field"].replace("/", "or"), "text": text, "spans": spans}


def sheet(data_dir: Path, name: str, rows: int, skip: int = 0) -> Sheet:
    """Its first rows after `skip`, and those that are scored."""
    train, scored = (FIELDS.examples(data_dir / "sheets" / f"{name}_{split}.csv") for split in ("train", "val"))
    return train[skip:][:rows], scored


def far_domains(data_dir: Path) -> dict[str, list[FieldExample]]:
    """Unlike any training domain: a third of the relations from Wikipedia or from news, with a field for each."""
    rows = list(map(json.loads, (data_dir / "relations.jsonl").read_bytes().splitlines()))
    relations, domains = sorted({row["field"] for row in rows}), dict[str, list[FieldExample]]()
    for row in Random(0).sample(rows, len(rows)):
        field, (value, *_), (start, *_) = row["field"], row["answers"]["text"], row["answers"]["answer_start"]
        example = FieldExample(row["id"], row["context"], (Mark(field, value, ((start, start + len(value)),)),))
        domains.setdefault(f"{field.partition('.')[0]}/{relations.index(field) % 3}", []).append(example)
    return dict(sorted(domains.items()))


def tuning_domains(data_dir: Path, far: bool) -> dict[str, Sequence[FieldExample]]:
    if far:
        return dict(far_domains(data_dir))
    domains = read_datasets(data_dir / "train", ["*"], FIELDS.examples)
    return {name: domains[name] for name in HELD_OUT}


def tuning_sheets(data_dir: Path, rows: int, draws: int, far: bool = False) -> Iterator[tuple[str, Sheet]]:
    """Sheets made of the held-out domains, or the far ones, with the fields that their first rows show."""
    domains = tuning_domains(data_dir, far)
    for name, seed in ((name, seed) for name in domains for seed in range(draws)):
        support = Random(seed).sample(domains[name][SCORED:], rows)
        shown = {mark.field for example in support for mark in example.marks or ()}
        yield f"{name} {seed}", (support, [with_fields(example, shown) for example in domains[name][:SCORED]])
