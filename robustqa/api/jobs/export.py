"""Exporting a model, and checking the export."""

import os
from bisect import bisect
from collections.abc import Mapping, Sequence
from itertools import accumulate, islice
from pathlib import Path
from typing import Any, Literal, cast

from robustqa.api import job, load_trained, resolve
from robustqa.api.settings import Folder, ModelName, ModelSettings
from robustqa.data import SAMPLE, Example, Layout, require_writable, staged_into
from robustqa.errors import InputError, missing_extra
from robustqa.runtime.predicting import characters
from robustqa.training.models.source import CHECKPOINT_FOLDER
from robustqa.training.runs.folder import RunFolder

CHECKED_EXAMPLES, _CHECKED_CHARACTERS = 64, 16_000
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
    """Examples for the check (default: the file that the run was fine-tuned on, else the packaged sample)."""
    int8: bool = False
    """Quantise the ONNX model: a quarter of the size, and faster. A few close answers change."""
    dataset: str | None = None
    """Export this dataset's head, from a model trained in multi mode."""


@job()
def export(file: str | os.PathLike[str] | None = None, **flags: Any) -> str:
    """Write a model for ONNX Runtime and for stock transformers, and check that its answers are the original's."""
    settings = resolve(ExportSettings, {"file": file, **flags})
    if settings.int8 and settings.format == "transformers":
        raise InputError("--int8: only for --format onnx")
    every = ["onnx"] if settings.int8 else ["transformers", "onnx"]
    output, wanted, dataset = (
        settings.output,
        every if settings.format == "all" else [settings.format],
        settings.dataset,
    )
    obstacles = {"onnx": missing} if (missing := missing_extra("onnxscript", "onnxruntime")) else {}
    _require_one(wanted, obstacles)
    require_writable(output, "--output", folder=True)
    if existing := [name for name in wanted if (output / name).exists()]:
        raise InputError(f"{output / existing[0]}: already exists; choose another --output")
    source, shown, checked = _examples(settings)
    learner = load_trained(settings, dataset)

    from robustqa.runtime.exported import Exported
    from robustqa.training.checkpoint import as_stock_model, save_learner
    from robustqa.training.exporting.checking import Stock, check

    obstacles |= {} if as_stock_model(learner) else {"transformers": _NO_STOCK}
    _require_one(wanted, obstacles)
    lines = [f"{name}: not written: {obstacles[name]}" for name in wanted if name in obstacles]
    with staged_into(output) as staging:  # all formats arrive together, so an export that is killed can be run again
        for name in (name for name in wanted if name not in obstacles):
            if name == "onnx":
                from robustqa.training.exporting.folders import write_onnx

                write_onnx(learner, staging / name, shown, dataset, settings.int8)
            else:
                save_learner(learner, staging / name)
            written = Exported(staging / name) if name == "onnx" else Stock(learner, staging / name)
            lines.append(
                f"{name}: {output / name}. On {source}, {check(learner, written, checked, dataset, settings.int8)}"
            )
    if "transformers" in set(wanted) - obstacles.keys() and learner.task.without_reranking():
        lines.append(
            "In transformers it has no answer style, so some answers differ. `finetune --answer-style off` fits none."
        )
    return "\n".join(lines)


def _examples(settings: ExportSettings) -> tuple[str, Sequence[Example], Sequence[Example]]:
    """Their source, those that an int8 model is fitted to, and those for the check: others, if there are enough."""
    path, layout = settings.file, cast(Layout, settings)
    if not path and (run := Path(settings.model).expanduser().resolve()).is_dir():
        run = run.parent if run.name == CHECKPOINT_FOLDER else run
        own = RunFolder(run).record().settings if (run / "settings.json").is_file() else {}
        if own.get("file") and Path(own["file"]).exists():
            path, layout = Path(own["file"]), Layout(**{name: own[name] for name in own.keys() & Layout.model_fields})
    layout = layout if path else _SAMPLE
    table = settings.spec.open(path or SAMPLE / "indomain_val" / "almanac.json", layout)
    shares = 1 + settings.int8
    examples = list(islice(settings.spec.stream(table, layout, "ignored"), shares * CHECKED_EXAMPLES))
    examples = examples[: shares + bisect(list(accumulate(map(characters, examples))), shares * _CHECKED_CHARACTERS)]
    sides = (examples[::2], examples[1::2]) if settings.int8 and len(examples) > 1 else (examples, examples)
    return str(path or "the packaged sample"), *sides


def _require_one(wanted: Sequence[str], obstacles: Mapping[str, str]) -> None:
    if all(name in obstacles for name in wanted):
        raise InputError("; ".join(obstacles[name] for name in wanted))
