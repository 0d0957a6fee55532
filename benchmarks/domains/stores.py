"""What the benchmark keeps on disk, so that nothing is computed twice."""

import hashlib
from collections.abc import Iterator, MutableMapping
from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import Tensor

from robustqa.data.files.writing import staged


class TensorFolder(MutableMapping[bytes, Tensor]):
    """One file for each tensor, named by a hash of its key. Several processes may share the folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def _path(self, key: bytes) -> Path:
        return self._folder / f"{hashlib.sha256(key).hexdigest()}.safetensors"

    def __contains__(self, key: object) -> bool:
        return isinstance(key, bytes) and self._path(key).exists()

    def __getitem__(self, key: bytes) -> Tensor:
        if key not in self:
            raise KeyError(key)
        return load_file(self._path(key))["value"]

    def __setitem__(self, key: bytes, value: Tensor) -> None:
        with staged(self._path(key)) as new:
            save_file({"value": value.contiguous()}, new)

    def __delitem__(self, key: bytes) -> None:
        self._path(key).unlink()

    def __iter__(self) -> Iterator[bytes]:
        raise TypeError("only the keys' hashes are kept")

    def __len__(self) -> int:
        return sum(1 for _ in self._folder.glob("*.safetensors"))
