"""One file from the network."""

import hashlib
import shutil
from collections.abc import Iterable
from pathlib import Path
from urllib.request import urlopen

from tqdm import tqdm

from robustqa.data.files.writing import staged
from robustqa.errors import InputError, reported_as


def fetch(url: str, path: Path, md5: str | None = None) -> Path:
    """A file that is already there with the right checksum is kept."""
    if not (md5 and path.is_file() and _md5(path) == md5):
        with staged(path) as new, reported_as(lambda cause: f"{url}: the download failed: {cause}"):
            with (
                urlopen(url, timeout=60) as response,
                tqdm.wrapattr(response, "read", response.length) as source,
                new.open("wb") as file,
            ):
                shutil.copyfileobj(source, file)
            if md5 and _md5(new) != md5:
                raise ValueError(f"its MD5 is not {md5}")
    return path


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "md5").hexdigest()


def require_new(paths: Iterable[Path], overwrite: bool) -> None:
    if not overwrite and (existing := next(filter(Path.exists, paths), None)):
        raise InputError(f"{existing}: already exists; choose another --data-dir, or pass --overwrite")
