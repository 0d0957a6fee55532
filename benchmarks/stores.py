"""What the benchmarks keep on disk, so that nothing is computed twice."""

import hashlib
import json
from collections.abc import Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from robustqa.data.files.writing import staged
from robustqa.encoder.batching import Row
from robustqa.encoder.packed import PackedEncoder


def digest(*parts: object) -> str:
    """A folder's name for whatever these decide."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:12]


class TensorFolder(MutableMapping[bytes, Tensor]):
    """One file for each tensor, named by a hash of its key. Several processes may share the folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def _path(self, key: bytes) -> Path:
        name = hashlib.sha256(key).hexdigest()
        return self._folder / name[:2] / f"{name}.safetensors"  # each write lists its folder, so those stay small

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
        return sum(1 for _ in self._folder.glob("*/*.safetensors"))


@contextmanager
def lower_layers_in(folder: Path, top_layers: int) -> Iterator[None]:
    """For models that differ only in their `top_layers`: a row passes through the others once, for all of them."""
    embed, run, store = PackedEncoder._embed, PackedEncoder._run, TensorFolder(folder / f"under_{top_layers}")

    def lower(encoder: PackedEncoder) -> Sequence[nn.Module]:
        return list(encoder.layers)[:-top_layers]

    def through_lower(encoder: PackedEncoder, rows: Sequence[Row]) -> Tensor:
        assert not torch.is_grad_enabled() or encoder.frozen_layers >= len(lower(encoder)), "a shared layer would train"
        keys = [row.input_ids.tobytes() + row.type_ids.tobytes() for row in rows]
        if unseen := {key: row for key, row in zip(keys, rows, strict=True) if key not in store}:
            new = list(unseen.values())
            hidden = run(encoder, lower(encoder), embed(encoder, new), new)
            store.update(zip(unseen, hidden.split([len(row) for row in new]), strict=True))
        return torch.cat([store[key] for key in keys])

    def through_others(encoder: PackedEncoder, layers: Sequence[nn.Module], *inputs: Any) -> Tensor:
        return run(encoder, [layer for layer in layers if layer not in lower(encoder)], *inputs)

    with patch.object(PackedEncoder, "_embed", through_lower), patch.object(PackedEncoder, "_run", through_others):
        yield
