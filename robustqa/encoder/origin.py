"""Which model some weights started from. Imports no torch."""

import hashlib
from pathlib import Path

from pydantic import BaseModel

_SAMPLES, _SAMPLE_BYTES = 4096, 256


class Origin(BaseModel):
    """A hub name with its commit, or an absolute folder with a fingerprint of its weights."""

    name: str
    revision: str | None

    @classmethod
    def of(cls, source: str) -> "Origin":
        """Of a model that has just been loaded."""
        folder = Path(source)
        if not folder.is_absolute():
            from huggingface_hub import try_to_load_from_cache

            cached = try_to_load_from_cache(source, "config.json")
            return cls(name=source, revision=Path(cached).parent.name if isinstance(cached, str) else None)
        digest = hashlib.sha256()
        for path in sorted([*folder.glob("*.safetensors"), *folder.glob("pytorch_model*.bin")]):
            size = path.stat().st_size
            with path.open("rb") as file:
                # Every load pays for this. Training changes whole layers, which evenly spread samples cannot miss.
                for at in range(0, size, max(size // _SAMPLES, _SAMPLE_BYTES)):
                    file.seek(at)
                    digest.update(file.read(_SAMPLE_BYTES))
        return cls(name=source, revision=digest.hexdigest())
