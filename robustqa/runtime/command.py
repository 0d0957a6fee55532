"""An export's `predict.py`."""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .cells import write_json_lines
from .exported import Exported, example_of
from .predicting import line_of, with_outputs


def main(folder: Path) -> int:
    parser = argparse.ArgumentParser(description="Print a line of JSON for each example, as `robustqa predict` does.")
    parser.add_argument("file", nargs="?", default="-", help="JSON Lines in UTF-8 (default, or -: standard input)")
    parser.add_argument("--top-k", type=int, default=1, help="over 1, each line also lists this many candidates")
    options = parser.parse_args()
    try:
        model = Exported(folder)
        pairs = with_outputs(model, _examples(options.file, model.task.name))
        write_json_lines(sys.stdout, (line_of(model.task, *pair, max(options.top_k, 1)) for pair in pairs))
    except BrokenPipeError:
        return 141
    except (ValueError, OSError) as error:
        print(f"predict.py: error: {error}", file=sys.stderr)
        return 2
    return 0


def _examples(name: str, task: str) -> Iterator[Any]:
    with sys.stdin.buffer if name == "-" else Path(name).open("rb") as file:
        for index, (number, line) in enumerate(own for own in enumerate(file, 1) if own[1].strip()):
            try:
                yield example_of(task, json.loads(line), index)
            except (ValueError, RecursionError) as error:
                cause = f"not JSON: {error.msg}" if isinstance(error, json.JSONDecodeError) else error
                raise ValueError(f"{'standard input' if name == '-' else name}: line {number}: {cause}") from None
