"""Fetch GLUE and SNLI for meta-training, and LEOPARD's few-shot splits."""

import json
import logging
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from robustqa.data import Layout, fetch, pair_columns, require_new, require_size, staged_into
from robustqa.errors import InputError, reported_as
from robustqa.tasks.classification.spec import GLUE

log = logging.getLogger(__name__)

FOLDERS = ("glue_train", "glue_val", "leopard")
_SPLIT_FILE = re.compile(r"\w+_(train_\d+_\d+|eval)\.json")


def download(
    data_dir: Path, seed: int, overwrite: bool, glue_source: str, snli_source: str, leopard_url: str, **_: Any
) -> str:
    """Nothing appears in `data_dir` until all of it is ready."""
    require_new([data_dir / name for name in FOLDERS], overwrite)
    with staged_into(data_dir) as staging:
        _fetch_splits(leopard_url, staging)
        for name in GLUE.split(","):
            for folder, rows in zip(FOLDERS, _load(name, glue_source, snli_source, seed), strict=False):
                (staging / folder).mkdir(exist_ok=True)
                with (staging / folder / f"{name}.jsonl").open("w", encoding="utf-8") as file:
                    file.writelines(json.dumps(row) + "\n" for row in _usable(f"{folder}/{name}", rows))
    return f"GLUE and SNLI are in {data_dir}/glue_train and glue_val, and LEOPARD's splits in leopard."


def _load(name: str, glue: str, snli: str, seed: int) -> tuple[Any, Any]:
    """The training and the validation rows."""
    from datasets import load_dataset

    source = snli if name == "snli" else glue
    with reported_as(lambda cause: f"{source}: cannot load {name}: {cause}"):
        splits = load_dataset(source) if name == "snli" else load_dataset(source, name.removesuffix("_mismatched"))
        if name == "mnli_mismatched":  # it has no training split of its own
            parts = splits["validation_mismatched"].train_test_split(0.2, seed=seed)
            return parts["train"], parts["test"]
        return splits["train"], splits["validation_matched" if name == "mnli" else "validation"]


def _usable(title: str, rows: Any) -> Iterator[dict[str, Any]]:
    label_names, kept = getattr(rows.features["label"], "names", None), 0
    columns = pair_columns(rows.column_names, Layout()) or ("sentence",)
    for row in rows:
        texts = [row[column] for column in columns]
        if row["label"] >= 0 and all(text and text.strip() for text in texts):
            kept += 1
            label = label_names[row["label"]] if label_names else str(row["label"])
            yield dict(zip(("sentence1", "sentence2"), texts, strict=False)) | {"label": label}
    log.info("%s: %d rows; left out %d with no label or an empty text", title, kept, len(rows) - kept)


def _fetch_splits(url: str, staging: Path) -> None:
    """Only two checked parts of a member's name are used, so the archive cannot choose where it lands."""
    zipped = fetch(url, staging / "leopard.zip")
    with reported_as(lambda cause: f"{url}: the download failed: {cause}"), zipfile.ZipFile(zipped) as archive:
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
    zipped.unlink()
    if not wanted:
        raise InputError(f"{url}: the archive holds no few-shot splits")
    log.info("leopard: %d files", len(wanted))
