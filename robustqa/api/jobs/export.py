"""Exporting a model, and checking the export."""

import os
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from robustqa.api import job, load_trained, resolve
from robustqa.api.settings import Folder, ModelName, ModelSettings
from robustqa.data import SAMPLE, Layout, require_writable, staged_into
from robustqa.errors import InputError, missing_extra

CHECKED_EXAMPLES = 64
_NO_STOCK = "stock transformers has no class for this head; it loads only a QA model trained with --mode baseline"
# The packaged questions serve as every task's examples.
_SAMPLE = Layout(question_column="question", context_column="context", text_column="question", pair_column="context")


class ExportSettings(ModelSettings):
    model: ModelName
    """A checkpoint, a run folder or a hub name."""
    output: Folder = Path("exported")
    """The folder to write."""
    format: Literal["all", "transformers", "onnx"] = "all"
    """all writes each that the model's head and the installed packages allow."""
    file: Folder | None = None
    """Examples for the check (default: the packaged sample)."""
    dataset: str | None = None
    """Export this dataset's head, from a model trained in multi mode."""


@job()
def export(file: str | os.PathLike[str] | None = None, **flags: Any) -> str:
    """Write a model for stock transformers and for ONNX, and check that its answers are the original's."""
    settings = resolve(ExportSettings, {"file": file, **flags})
    if settings.task == "fields":
        raise InputError(f"{settings.model}: a model of fields cannot be exported; load it with robustqa.Extractor")
    output, wanted = settings.output, ["transformers", "onnx"] if settings.format == "all" else [settings.format]
    obstacles = {"onnx": missing} if (missing := missing_extra("onnxscript", "onnxruntime")) else {}
    _require_one(wanted, obstacles)
    require_writable(output, "--output", folder=True)
    if existing := [name for name in wanted if (output / name).exists()]:
        raise InputError(f"{output / existing[0]}: already exists; choose another --output")
    layout = settings if settings.file else _SAMPLE
    table = settings.spec.open(settings.file or SAMPLE / "indomain_val" / "almanac.json", layout)
    examples = list(islice(settings.spec.stream(table, layout, "ignored"), CHECKED_EXAMPLES))
    learner = load_trained(settings, settings.dataset)

    from robustqa.training.checkpoint import as_stock_model
    from robustqa.training.models.export import check, export_onnx, export_stock

    obstacles |= {} if as_stock_model(learner) else {"transformers": _NO_STOCK}
    _require_one(wanted, obstacles)
    lines = [f"{name}: not written: {obstacles[name]}" for name in wanted if name in obstacles]
    with staged_into(output) as staging:  # all formats arrive together, so an export that is killed can be run again
        for name in (name for name in wanted if name not in obstacles):
            folder, dataset = staging / name, settings.dataset
            run = export_onnx(learner, folder, examples, dataset) if name == "onnx" else export_stock(learner, folder)
            lines.append(f"{name}: {output / name}. {check(learner, run, examples, dataset)}")
    if learner.task.without_reranking():
        lines.append("An export has no answer style, so some answers differ. `finetune --answer-style off` fits none.")
    return "\n".join(lines)


def _require_one(wanted: Sequence[str], obstacles: Mapping[str, str]) -> None:
    if all(name in obstacles for name in wanted):
        raise InputError("; ".join(obstacles[name] for name in wanted))
