"""Fetch GLUE and SNLI for meta-training, and LEOPARD's few-shot splits."""

import json
import logging
import re
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import pooch

from robustqa.data.limits import require_size
from robustqa.errors import InputError, first_line

log = logging.getLogger(__name__)

FOLDERS = ("glue_train", "glue_val", "leopard")
_TEXT_COLUMNS = {
    "mnli": ("premise", "hypothesis"),
    "mnli_mismatched": ("premise", "hypothesis"),
    "mrpc": ("sentence1", "sentence2"),
    "qnli": ("question", "sentence"),
    "qqp": ("question1", "question2"),
    "rte": ("sentence1", "sentence2"),
    "snli": ("premise", "hypothesis"),
    "sst2": ("sentence",),
}
_SPLIT_FILE = re.compile(r"\w+_(train_\d+_\d+|eval)\.json")


def download_glue(data_dir: Path, glue: str, snli: str, leopard_url: str, seed: int, overwrite: bool = False) -> None:
    """Nothing appears in `data_dir` until all of it is ready."""
    existing = [data_dir / name for name in FOLDERS if (data_dir / name).exists()]
    if existing and not overwrite:
        raise InputError(f"{existing[0]}: already exists; choose another --data-dir, or pass --overwrite")
    data_dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=data_dir, prefix=".staging-") as scratch:
        staging = Path(scratch)
        _fetch_splits(leopard_url, staging)
        for name in _TEXT_COLUMNS:
            for folder, rows in zip(FOLDERS, _load(name, glue, snli, seed), strict=False):
                (staging / folder).mkdir(exist_ok=True)
                with (staging / folder / f"{name}.jsonl").open("w", encoding="utf-8") as file:
                    file.writelines(json.dumps(row) + "\n" for row in _usable(f"{folder}/{name}", rows, name))
        for path in [path for folder in FOLDERS for path in (staging / folder).rglob("*.json*")]:
            target = data_dir / path.relative_to(staging)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.replace(target)


def _load(name: str, glue: str, snli: str, seed: int) -> tuple[Any, Any]:
    """The training and the validation rows."""
    from datasets import load_dataset

    source = snli if name == "snli" else glue
    try:
        splits = load_dataset(source) if name == "snli" else load_dataset(source, name.removesuffix("_mismatched"))
        if name == "mnli_mismatched":  # it has no training split of its own
            parts = splits["validation_mismatched"].train_test_split(0.2, seed=seed)
            return parts["train"], parts["test"]
        return splits["train"], splits["validation_matched" if name == "mnli" else "validation"]
    except Exception as error:  # `datasets` raises many types
        raise InputError(f"{source}: cannot load {name}: {first_line(error)}") from None


def _usable(title: str, rows: Any, name: str) -> Iterator[dict[str, Any]]:
    label_names, kept = getattr(rows.features["label"], "names", None), 0
    for row in rows:
        texts = [row[column] for column in _TEXT_COLUMNS[name]]
        if row["label"] >= 0 and all(text and text.strip() for text in texts):
            kept += 1
            label = label_names[row["label"]] if label_names else str(row["label"])
            yield dict(zip(("sentence1", "sentence2"), texts, strict=False)) | {"label": label}
    log.info("%s: %d rows; left out %d with no label or an empty text", title, kept, len(rows) - kept)


def _fetch_splits(url: str, staging: Path) -> None:
    """Only two checked parts of a member's name are used, so the archive cannot choose where it lands."""
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        with zipfile.ZipFile(pooch.retrieve(url, None, fname="leopard.zip", path=staging.resolve())) as archive:
            paths = {member: PurePosixPath(member.filename) for member in archive.infolist()}
            wanted = {
                member: staging / "leopard" / path.parent.name / path.name
                for member, path in paths.items()
                if _SPLIT_FILE.fullmatch(path.name) and re.fullmatch(r"\w+", path.parent.name)
            }
            require_size(Path(url), sum(member.file_size for member in wanted), decompressed=True)
            for member, path in wanted.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(archive.read(member))
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{url}: the download failed: {first_line(error)}") from None
    if not wanted:
        raise InputError(f"{url}: the archive holds no few-shot splits")
    log.info("leopard: %d files", len(wanted))
