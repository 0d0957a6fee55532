"""The `robustqa` command."""

import os
import sys
from collections.abc import Sequence

from robustqa.api.jobs.evaluate import STARTER_FLAGS
from robustqa.api.runs import TrainSettings
from robustqa.cli.commands import COMMANDS, job_of
from robustqa.cli.help import command_help, overview
from robustqa.cli.parsing import parse
from robustqa.cli.processes import as_process
from robustqa.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        if text := str(_call(*(sys.argv[1:] if arguments is None else arguments)) or ""):
            print(text, flush=True)
    except BrokenPipeError:  # the reader of our output, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        print(f"robustqa: error: {' '.join(str(cause).splitlines())}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("robustqa: interrupted", file=sys.stderr)
        return 130
    return 0


def _call(name: str = "", *arguments: str) -> object:
    if name in ("-h", "--help", "--help-all"):
        return overview()
    if name not in COMMANDS:
        raise InputError(f"{f'unknown command {name!r}' if name else 'no command'}; choose from {', '.join(COMMANDS)}")
    function, kind = job_of(name)
    fields = dict(kind.model_fields)
    if name == "evaluate":
        fields |= {name: TrainSettings.model_fields[name] for name in STARTER_FLAGS}
    flags = parse(fields, arguments, null=None if name in ("predict", "ask") else "null")  # to them, a word
    if {"help", "help_all"} & flags.keys():
        return command_help(name, "help_all" in flags)
    shares_work = name in ("train", "evaluate", "experiment") or (name == "finetune" and "file" not in flags)
    with as_process(shares_work) as leads:
        result = function(**flags, stream=sys.stdout) if name == "predict" else function(**flags)
    return (str(result) if name == "ask" else result) if leads else None  # no answers, too, are a reply
