"""Fetch MRQA 2019 and lay it out as the RobustQA course does."""

import logging
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from robustqa.data import Layout, fetch, require_new, staged_into, write_json
from robustqa.tasks.qa.examples import QAExample
from robustqa.tasks.qa.reading import questions_in
from robustqa.tasks.qa.spec import QA

log = logging.getLogger(__name__)

TRAIN_SIZE, VAL_SIZE = 127, 128
TARGET_FOLDERS = ("oodomain_train", "oodomain_val", "oodomain_test", "oodomain_test_labelled")


@dataclass(frozen=True)
class Source:
    remote: str
    md5: str
    dataset: str
    folders: tuple[str, ...]


SOURCES = (
    Source("train/SQuAD", "efd6a551d2697c20a694e933210489f8", "squad", ("indomain_train",)),
    Source("train/NewsQA", "182f4e977b849cb1dbfb796030b91444", "newsqa", ("indomain_train",)),
    Source("train/NaturalQuestionsShort", "e27d27bf7c49eb5ead43cef3f41de6be", "nat_questions", ("indomain_train",)),
    Source("dev/SQuAD", "05f3f16c5c31ba8e46ff5fa80647ac46", "squad", ("indomain_val",)),
    Source("dev/NewsQA", "5c188c92a84ddffe2ab590ac7598bde2", "newsqa", ("indomain_val",)),
    Source("dev/NaturalQuestionsShort", "c0347eebbca02d10d1b07b9a64efe61d", "nat_questions", ("indomain_val",)),
    Source("dev/DuoRC.ParaphraseRC", "b325c0ad2fa10e699136561ee70c5ddd", "duorc", TARGET_FOLDERS),
    Source("dev/RACE", "ba8063647955bbb3ba63e9b17d82e815", "race", TARGET_FOLDERS),
    Source("dev/RelationExtraction", "266be75954fcb31b9dbfa9be7a61f088", "relation_extraction", TARGET_FOLDERS),
)


def download(data_dir: Path, seed: int, overwrite: bool, base_url: str, **_: Any) -> str:
    """No dataset appears in `data_dir` until all of them are ready. Verified archives are kept for a second try."""
    require_new([data_dir / folder / source.dataset for source in SOURCES for folder in source.folders], overwrite)
    names = {f"{source.remote}.jsonl.gz": source.md5 for source in SOURCES}
    archives = [fetch(f"{base_url.rstrip('/')}/{n}", data_dir / "mrqa" / n.replace("/", "-"), names[n]) for n in names]
    with staged_into(data_dir) as staging:
        for source, archive in zip(SOURCES, archives, strict=True):
            questions = questions_in(QA.open(archive, Layout()), Layout(), skip_faults=True)
            for folder, examples in _lay_out(source, list(questions), seed):
                write_squad(staging / folder / source.dataset, examples)
                log.info("%s/%s: %d questions", folder, source.dataset, len(examples))
    return (
        f"MRQA 2019 is in {data_dir}. The out-of-domain split ({TRAIN_SIZE} / {VAL_SIZE} / the rest, seed {seed}) is "
        "not the course's own, so scores on it do not compare with the course's."
    )


def _lay_out(source: Source, examples: list[QAExample], seed: int) -> Iterator[tuple[str, Sequence[QAExample]]]:
    if source.folders != TARGET_FOLDERS:
        return zip(source.folders, [examples], strict=True)
    train, val, test = split_by_passage(examples, seed)
    return zip(TARGET_FOLDERS, [train, val, [replace(example, answers=()) for example in test], test], strict=True)


def write_squad(path: Path, examples: Iterable[QAExample]) -> None:
    """An answer that is not in its passage gets the offset -1."""
    questions: dict[str, list[dict[str, Any]]] = {}
    for example in examples:
        answers = [{"text": each.text, "answer_start": each.start if each.spans else -1} for each in example.answers]
        row: dict[str, Any] = {"id": example.id, "question": example.question, "answers": answers}
        questions.setdefault(example.context, []).append(row | ({"is_impossible": True} if example.impossible else {}))
    articles = [{"title": text[:50], "paragraphs": [{"context": text, "qas": qas}]} for text, qas in questions.items()]
    write_json(path, {"data": articles}, indent=None)


def split_by_passage(examples: Sequence[QAExample], seed: int) -> list[list[QAExample]]:
    """127, 128 and the remaining questions. A passage is divided only where no whole one fits the room left."""
    by_passage: dict[str, list[QAExample]] = {}
    for example in examples:
        by_passage.setdefault(example.context, []).append(example)
    passages = list(by_passage.values())
    random.Random(seed).shuffle(passages)
    parts = []
    for size in (TRAIN_SIZE, VAL_SIZE):
        part: list[QAExample] = []
        while passages and (room := size - len(part)):
            passage = passages.pop(next((index for index, other in enumerate(passages) if len(other) <= room), 0))
            part += passage[:room]
            if passage[room:]:
                log.warning("The passage of %s is shared by two splits, to reach their exact sizes", passage[0].id)
                passages.append(passage[room:])
        parts.append(part)
    return [*parts, [example for passage in passages for example in passage]]
