"""The `robustqa` command."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from pydantic import BaseModel
from pydantic_settings import BaseSettings, CliSettingsSource, SettingsError

from robustqa.cli import flags
from robustqa.cli.presets import resolve
from robustqa.errors import InputError, first_line

# Each command's flags, and the module of this package whose `run` carries it out.
COMMANDS: dict[str, tuple[type[BaseModel], str]] = {
    "train": (flags.TrainFlags, "train"),
    "finetune": (flags.FinetuneFlags, "train"),
    "evaluate": (flags.EvaluateFlags, "evaluate"),
    "predict": (flags.PredictFlags, "predict"),
    "export": (flags.ExportFlags, "export"),
    "benchmark": (flags.BenchmarkFlags, "benchmark"),
    "analyse": (flags.AnalyseFlags, "analyse"),
    "experiment": (flags.ExperimentFlags, "experiment"),
    "compare": (flags.CompareFlags, "compare"),
    "download": (flags.DownloadFlags, "download"),
    "demo": (flags.DemoFlags, "demo"),
}


def main(arguments: Sequence[str] | None = None) -> int:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or [""]
    if command in ("-h", "--help"):
        print(_overview())
        return 0
    try:
        if command not in COMMANDS:
            raise InputError(
                f"{f'unknown command {command!r}' if command else 'no command'}; choose from {', '.join(COMMANDS)}"
            )
        flags_class, module = COMMANDS[command]
        given = _parse(command, flags_class, rest)
        checked = resolve(flags_class, given)
        from robustqa.cli.processes import one_voice

        with one_voice(command, checked):
            import_module(f"robustqa.cli.{module}").run(checked, given)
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


def _parse(command: str, flags_class: type[BaseModel], arguments: list[str]) -> dict[str, Any]:
    """Only the flags that were given, still unchecked."""
    parser_class = type(command, (flags_class, BaseSettings), {"__doc__": flags_class.__doc__, "__module__": __name__})
    try:
        source: CliSettingsSource[Any] = CliSettingsSource(
            parser_class,
            cli_prog_name=f"robustqa {command}",
            cli_kebab_case=True,
            cli_implicit_flags="toggle",
            cli_hide_none_type=True,
            cli_exit_on_error=False,
            # "null" unsets a flag, but to `predict` it is a word like any other.
            cli_parse_none_str="\0" if command == "predict" and not {"-h", "--help"} & set(arguments) else "null",
        )
        return {name.replace("-", "_"): value for name, value in source(args=arguments)().items()}
    except SettingsError as error:
        raise InputError(first_line(error).removeprefix("error parsing CLI: ")) from None


def _overview() -> str:
    lines = (f"  {name:<12}{str(flags_class.__doc__).splitlines()[0]}" for name, (flags_class, _) in COMMANDS.items())
    return "\n".join(["usage: robustqa COMMAND [flags]", "", *lines, "", "`robustqa COMMAND --help` lists its flags."])
