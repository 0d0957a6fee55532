"""The `robustqa` command."""

import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from pydantic_settings import BaseSettings, CliSettingsSource, SettingsError

from robustqa.cli import flags
from robustqa.cli.presets import resolve
from robustqa.errors import InputError, first_line
from robustqa.training.settings import Settings

# Each command's flags, and the module of this package whose `run` carries it out.
COMMANDS: dict[str, tuple[type[Settings], str]] = {
    "train": (flags.TrainFlags, "train"),
    "finetune": (flags.FinetuneFlags, "train"),
    "evaluate": (flags.EvaluateFlags, "evaluate"),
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
        from robustqa.cli.console import console_log

        with console_log():
            import_module(f"robustqa.cli.{module}").run(checked, given)
    except (InputError, OSError) as error:
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        print(f"robustqa: error: {' '.join(str(cause).splitlines())}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("robustqa: interrupted", file=sys.stderr)
        return 130
    return 0


def _parse(command: str, flags_class: type[Settings], arguments: list[str]) -> dict[str, Any]:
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
        )
        return {name.replace("-", "_"): value for name, value in source(args=arguments)().items()}
    except SettingsError as error:
        raise InputError(first_line(error).removeprefix("error parsing CLI: ")) from None


def _overview() -> str:
    lines = (f"  {name:<12}{str(flags_class.__doc__).splitlines()[0]}" for name, (flags_class, _) in COMMANDS.items())
    return "\n".join(["usage: robustqa COMMAND [flags]", "", *lines, "", "`robustqa COMMAND --help` lists its flags."])
