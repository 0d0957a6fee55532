"""`robustqa export`."""

import tempfile
from collections.abc import Mapping, Sequence
from importlib.resources import files
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from robustqa.cli.flags import ExportFlags
from robustqa.cli.outputs import require_writable
from robustqa.cli.tasks import kind_of, load_trained
from robustqa.errors import InputError
from robustqa.training.model_source import locate_model

CHECKED_EXAMPLES = 64
_NO_ONNX = "ONNX needs an extra: pip install 'robustqa[onnx]'"
_NO_STOCK = "stock transformers has no class for this head; it loads only a QA model trained with --mode baseline"


def run(flags: ExportFlags, given: Mapping[str, Any]) -> None:
    kind, wanted = kind_of(flags), ["transformers", "onnx"] if flags.format == "all" else [flags.format]
    obstacles = {} if all(map(find_spec, ("onnxscript", "onnxruntime"))) else {"onnx": _NO_ONNX}
    _require_one(wanted, obstacles)
    require_writable(flags.output, "--output")
    for name in wanted:
        if (flags.output / name).exists():
            raise InputError(f"{flags.output / name}: already exists; choose another --output")
    path = flags.file or Path(str(files("robustqa.data") / "sample" / "indomain_val" / "almanac.json"))
    layout = flags if flags.file else kind.sample_layout
    examples = list(islice(kind.stream(kind.open(path, layout), layout, "ignored"), CHECKED_EXAMPLES))
    learner = load_trained(flags, locate_model(flags.model, flags.task))

    from robustqa.training.checkpoint import as_stock_model
    from robustqa.training.export import check, export_onnx, export_stock

    obstacles |= {} if as_stock_model(learner) else {"transformers": _NO_STOCK}
    _require_one(wanted, obstacles)
    flags.output.mkdir(parents=True, exist_ok=True)
    for name in wanted:
        if name in obstacles:
            print(f"{name}: not written: {obstacles[name]}")
            continue
        with tempfile.TemporaryDirectory(dir=flags.output, prefix=".partial-") as staging:
            folder, features = Path(staging, name), learner.task.features(examples)
            if name == "onnx":
                runner = export_onnx(learner, folder, features.rows([0, len(features) - 1]), flags.dataset)
            else:
                runner = export_stock(learner, folder)
            found = check(learner, runner, examples, flags.dataset)
            folder.rename(flags.output / name)
        print(
            f"{name}: {flags.output / name}. {found.same} of {found.examples} answers agree with the original's, "
            f"and logits within {found.largest_difference:.1e}"
        )
    if learner.hooks.exportable():
        print("An export has no answer style, so some answers differ. `finetune --answer-style off` fits none.")


def _require_one(wanted: Sequence[str], obstacles: Mapping[str, str]) -> None:
    if all(name in obstacles for name in wanted):
        raise InputError("; ".join(obstacles[name] for name in wanted))
