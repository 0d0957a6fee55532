"""Finding a model, and reading what its checkpoint says of itself. Imports no torch."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError, model_validator

from robustqa.data import note_inputs, read_json
from robustqa.encoder.origin import Origin
from robustqa.errors import InputError, describe
from robustqa.heads.settings import HeadSettings

CHECKPOINT_FORMAT = 4
CHECKPOINT_FOLDER = "checkpoint"
REPLACED_CHECKPOINT = ".checkpoint-replaced"  # the last good one, while its successor moves in
MANIFEST_KEY = "robustqa"
_MODEL_FILES = ("*.safetensors", "*.bin", "*.model", "token*", "*_tokens*.json", "vocab.*", "merges.txt")


class Manifest(BaseModel):
    """Stored in config.json under MANIFEST_KEY."""

    format: int
    task: str
    options: dict[str, Any]
    generator: HeadSettings | None
    own_plain_head: bool  # in our weights file, and not in the stock model's
    heads: list[str | None]
    # Formats 1 to 3 have none of these three.
    whole_model: bool = False
    segment_ids: bool = True
    recipe: dict[str, Any] = {}
    base: Origin | None = None  # set where the folder holds only what differs from that model

    @model_validator(mode="before")
    @classmethod
    def _from_formats_1_to_3(cls, content: Any) -> Any:
        if not isinstance(content, dict) or "projection_layers" not in content:
            return content
        depth, pooling = content["projection_layers"], "attention" if content.get("attention") else "mean"
        return content | {"generator": depth and {"head": "leopard", "projection_layers": depth, "pooling": pooling}}


def parse_manifest(source: str, content: Any, task: str) -> Manifest | None:
    if content is None:
        return None
    version = content.get("format") if isinstance(content, dict) else None
    if isinstance(version, int) and version > CHECKPOINT_FORMAT:
        raise InputError(f"{source}: checkpoint format {version} is newer than {CHECKPOINT_FORMAT}; upgrade robustqa")
    try:
        manifest = Manifest.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{source}: config.json, under {MANIFEST_KEY!r}: {describe(error)}") from None
    if manifest.task != task:
        raise InputError(f"{source}: the checkpoint is for the task {manifest.task!r}, not {task!r}")
    return manifest


def _checkpoint_in(path: Path) -> Path | None:
    folders = (path / CHECKPOINT_FOLDER, path / REPLACED_CHECKPOINT, path)
    return next((folder for folder in folders if (folder / "config.json").is_file()), None)


def export_in(source: str | Path) -> Path | None:
    """The ONNX export that a folder is or holds, unless the folder is a checkpoint's."""
    path = Path(source).expanduser()
    found = (folder for folder in (path, path / "onnx") if (folder / "robustqa.json").is_file())
    return None if _checkpoint_in(path) else next(found, None)


def task_of(source: str | Path) -> str | None:
    """The task that a local checkpoint, run folder or export names, if it names one."""
    if export := export_in(source):
        return read_json(export / "robustqa.json", dict).get("task")
    folder = _checkpoint_in(Path(source).expanduser())
    manifest = read_json(folder / "config.json", dict).get(MANIFEST_KEY) if folder else None
    return manifest.get("task") if isinstance(manifest, dict) else None


def locate_model(source: str | Path, task: str) -> str:
    """A hub name as it is, or the absolute checkpoint folder that a checkpoint or run folder stands for."""
    path = Path(source).expanduser()
    if path.name == CHECKPOINT_FOLDER and not path.exists() and (path.parent / REPLACED_CHECKPOINT).exists():
        path = path.parent
    if not path.exists():
        on_disk = path.is_absolute() or str(source).startswith(".") or len(path.parts) not in (1, 2)
        if isinstance(source, Path) or on_disk or path.parts[0] == "save" or Path(path.parts[0]).is_dir():
            raise InputError(f"{source}: no such model folder")
        return str(source)
    if folder := _checkpoint_in(path):
        parse_manifest(str(folder), read_json(folder / "config.json", dict).get(MANIFEST_KEY), task)
        note_inputs(*(path for pattern in _MODEL_FILES for path in folder.glob(pattern)))
        return str(folder.resolve())
    if export_in(path):
        raise InputError(f"{source}: an export, which only `predict`, `serve` and `ask` open; name its run folder")
    raise InputError(f"{source}: not a checkpoint or a run folder (it has no config.json); name one with --model")
