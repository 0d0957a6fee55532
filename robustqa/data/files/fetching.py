"""One file from the network."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from tqdm import tqdm

from robustqa.data.files.writing import staged
from robustqa.errors import InputError, reported_as


def fetch(url: str, path: Path, md5: str | None = None) -> Path:
    """A file that is already there with the right checksum is kept."""
    from urllib.request import urlopen  # slow to import

    if not (md5 and path.is_file() and checksum(path, "md5") == md5):
        with staged(path) as new, reported_as(lambda cause: f"{url}: the download failed: {cause}"):
            with urlopen(url, timeout=60) as source, new.open("wb") as file:
                file.writelines(tqdm(iter(lambda: source.read(2**20), b""), path.name, unit="MB", delay=1))
            if md5 and checksum(new, "md5") != md5:
                raise ValueError(f"its MD5 is not {md5}")
    return path


def checksum(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def require_new(paths: Iterable[Path], overwrite: bool) -> None:
    if not overwrite and (existing := next(filter(Path.exists, paths), None)):
        raise InputError(f"{existing}: already exists; choose another --data-dir, or pass --overwrite")
