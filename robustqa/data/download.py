"""Fetch MRQA 2019 and lay it out as the RobustQA course does."""

import logging
import random
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pooch

from robustqa.data.mrqa import read_mrqa
from robustqa.data.records import QAExample
from robustqa.data.squad import write_squad
from robustqa.errors import InputError, first_line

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


def download_mrqa(data_dir: Path, base_url: str, seed: int, overwrite: bool = False) -> None:
    """No dataset appears in `data_dir` until all of them are ready. Verified archives are kept for a second try."""
    targets = [Path(folder, source.dataset) for source in SOURCES for folder in source.folders]
    existing = [data_dir / target for target in targets if (data_dir / target).exists()]
    if existing and not overwrite:
        raise InputError(f"{existing[0]}: already exists; choose another --data-dir, or pass --overwrite")
    archives = [_fetch(source, base_url, data_dir / "mrqa") for source in SOURCES]
    with tempfile.TemporaryDirectory(dir=data_dir, prefix=".staging-") as staging:
        for source, archive in zip(SOURCES, archives, strict=True):
            for folder, examples in _lay_out(source, read_mrqa(archive), seed):
                Path(staging, folder).mkdir(exist_ok=True)
                write_squad(Path(staging, folder, source.dataset), examples)
                log.info("%s/%s: %d questions", folder, source.dataset, len(examples))
        for target in targets:
            (data_dir / target).parent.mkdir(exist_ok=True)
            Path(staging, target).replace(data_dir / target)


def _fetch(source: Source, base_url: str, folder: Path) -> Path:
    url = f"{base_url.rstrip('/')}/{source.remote}.jsonl.gz"
    name = f"{source.remote.replace('/', '-')}.jsonl.gz"
    try:
        return Path(pooch.retrieve(url, f"md5:{source.md5}", fname=name, path=folder.resolve(), progressbar=True))
    except (OSError, ValueError) as error:
        raise InputError(f"{url}: the download failed: {first_line(error)}") from None


def _lay_out(source: Source, examples: list[QAExample], seed: int) -> Iterator[tuple[str, Sequence[QAExample]]]:
    if source.folders != TARGET_FOLDERS:
        return zip(source.folders, [examples], strict=True)
    train, val, test = split_by_passage(examples, seed)
    return zip(TARGET_FOLDERS, [train, val, [replace(example, answers=()) for example in test], test], strict=True)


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
            passage = passages.pop(next((index for index, held in enumerate(passages) if len(held) <= room), 0))
            part += passage[:room]
            if passage[room:]:
                log.warning("The passage of %s is shared by two splits, to reach their exact sizes", passage[0].id)
                passages.append(passage[room:])
        parts.append(part)
    return [*parts, [example for passage in passages for example in passage]]
