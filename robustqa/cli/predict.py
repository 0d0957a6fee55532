"""`robustqa predict`."""

import csv
import json
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TextIO

from robustqa.cli.flags import PredictFlags
from robustqa.cli.outputs import require_writable_file
from robustqa.cli.presets import resolve
from robustqa.cli.tasks import kind_of, load_trained
from robustqa.data.atomic import move_into_place
from robustqa.data.limits import require_size
from robustqa.data.records import Example
from robustqa.data.submission import as_text_cell
from robustqa.data.table import Table, table_of_mappings
from robustqa.data.text_files import TextFile
from robustqa.errors import InputError
from robustqa.training.model_source import locate_model

if TYPE_CHECKING:
    from robustqa.meta.learner import Learner

_EXAMPLES_AT_ONCE, _CHARACTERS_AT_ONCE = 256, 2_000_000
_STANDARD_INPUT = "standard input"


def run(flags: PredictFlags, given: Mapping[str, Any]) -> None:
    if flags.output:
        require_writable_file(flags.output)
        if flags.file and flags.output.exists() and flags.file.exists() and flags.output.samefile(flags.file):
            raise InputError(f"--output {flags.output}: that is the input file")
    if {"question", "context", "context_file", "text", "pair"} & given.keys():
        _predict(flags, _one_example(flags))
    elif flags.file in (None, Path("-")):
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("give a FILE, standard input, --question with --context, or --text")
        _predict_stream(sys.stdin.buffer, _STANDARD_INPUT, given)
    elif flags.file and flags.file.is_fifo():
        with flags.file.open("rb") as pipe:
            _predict_stream(pipe, str(flags.file), given)
    elif flags.file:
        _predict(flags, kind_of(flags).open(flags.file, flags))


def _one_example(flags: PredictFlags) -> Table:
    if flags.file:
        raise InputError(f"{flags.file}: give a FILE or one example, not both")
    if flags.context is not None and flags.context_file:
        raise InputError("give --context or --context-file, not both")
    cells = {"question": flags.question, "context": flags.context}
    if flags.context_file:
        require_size(flags.context_file, flags.context_file.stat().st_size)
        cells["context"] = TextFile.open(flags.context_file, False, flags.encoding).read()
    if flags.text is not None or flags.pair is not None:
        cells = {"text": flags.text, "text_pair": flags.pair}
    return table_of_mappings("", lambda: [("the command line", cells)])


def _predict_stream(stream: BinaryIO, name: str, given: Mapping[str, Any]) -> None:
    """The input is read twice, to check it and to predict, so it waits in a file."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "input")
        try:
            with path.open("wb") as file:
                while block := stream.read(2**20):
                    require_size(path, file.tell() + file.write(block))
            if path.stat().st_size:
                flags = resolve(PredictFlags, {**given, "file": path})
                _predict(flags, kind_of(flags).open(path, flags))
        except InputError as error:
            raise InputError(str(error).replace(str(path), name)) from None


def _predict(flags: PredictFlags, table: Table) -> None:
    from tqdm import tqdm

    stream = kind_of(flags).stream
    count = sum(1 for _ in stream(table, flags, "ignored"))
    learner = load_trained(flags, locate_model(flags.model, flags.task))
    lines = chain.from_iterable(_lines(learner, chunk, flags) for chunk in _chunks(stream(table, flags, "ignored")))
    with _destination(flags.output) as file:
        write = _write_csv if flags.output and flags.output.suffix.lower() == ".csv" else _write_json_lines
        write(file, tqdm(lines, total=count, desc="predicting", unit="example", leave=False, delay=2, disable=None))


def _chunks(examples: Iterable[Example]) -> Iterator[list[Example]]:
    chunk, size = [], 0
    for example in examples:
        chunk.append(example)
        size += len(getattr(example, "context", ""))
        if len(chunk) == _EXAMPLES_AT_ONCE or size > _CHARACTERS_AT_ONCE:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _lines(learner: "Learner", examples: list[Example], flags: PredictFlags) -> Iterator[dict[str, Any]]:
    from robustqa.meta.inference import logits_by_example

    outputs = logits_by_example(learner, learner.task.features(examples), flags.dataset)
    for example, output in zip(examples, outputs, strict=True):
        candidates = learner.hooks.candidates(example, output, flags.top_k)
        yield {"id": example.id, **candidates[0]} | ({"candidates": candidates} if flags.top_k > 1 else {})


@contextmanager
def _destination(path: Path | None) -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as staging:
        # Excel reads a CSV as UTF-8 only if it has a BOM.
        encoding = "utf-8-sig" if path.suffix.lower() == ".csv" else "utf-8"
        with Path(staging, path.name).open("w", encoding=encoding, newline="") as file:
            yield file
        move_into_place(Path(staging, path.name), path)


def _write_json_lines(file: TextIO, lines: Iterable[dict[str, Any]]) -> None:
    ascii_only = not (file.encoding or "").lower().startswith("utf")
    # Some readers would end a line at these.
    separators = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
    for line in lines:
        file.write(json.dumps(line, ensure_ascii=ascii_only).translate(separators) + "\n")


def _write_csv(file: TextIO, lines: Iterable[dict[str, Any]]) -> None:
    """With --top-k, a row for each candidate."""
    writer = csv.writer(file)
    for number, line in enumerate(lines):
        rows = [{"id": line["id"], **candidate} for candidate in line.get("candidates", [line])]
        if not number:
            writer.writerow(rows[0])
        writer.writerows(
            [as_text_cell(cell) if isinstance(cell, str) else cell for cell in row.values()] for row in rows
        )
