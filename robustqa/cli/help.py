"""The help texts."""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic.fields import FieldInfo

from robustqa.api import resolve
from robustqa.api.settings import InferenceSettings, JobSettings
from robustqa.cli.commands import COMMANDS, COMMON_FLAGS, job_of
from robustqa.cli.parsing import POSITIONAL, flag_of, types_in
from robustqa.tasks.registry import TASKS

_WIDTH, _INDENT = 100, 30
_VALUES = {bool: "", Path: "PATH", int: "N", float: "X", str: "TEXT", Literal: "NAME"}


def overview() -> str:
    lines = (_entry(command, _first_sentence(job_of(command)[0].__doc__), 14) for command in COMMANDS)
    return "\n".join(["usage: robustqa COMMAND [flags]", "", *lines, "", "`robustqa COMMAND --help` has examples."])


def command_help(command: str, everything: bool) -> str:
    function, kind = job_of(command)
    shown = list(kind.model_fields) if everything or command not in COMMON_FLAGS else COMMON_FLAGS[command].split()
    groups = {"Examples": [f"  robustqa {command} {example}" for example in COMMANDS[command]]}
    groups |= {"Does": [_entry("", str(function.__doc__).split("\n\n")[0], 2)], "Data and output": [], "Model": []}
    variants = list(_default_settings(kind))
    for name in sorted(shown, key=lambda name: name not in POSITIONAL):
        field = kind.model_fields[name]
        text = str(field.description) if everything else _first_sentence(field.description)
        defaults = {title: str(own[name]) for title, own in variants if own.get(name) and own[name] is not True}
        if len(defaults) == len(variants) and len(alike := set(defaults.values())) == 1:
            text += f" Default: {alike.pop()}."
        elif everything and defaults:
            text += f" Default: {'; '.join(f'{value} ({title})' for title, value in defaults.items())}."
        owner = next(base for base in reversed(kind.__mro__) if name in vars(base).get("__annotations__", ()))
        entry = _entry(_usage(name, field, everything), text)
        groups.setdefault(vars(owner).get("title", "Data and output"), []).append(entry)
    for title, entry in _presets(kind) if "preset" in shown else ():
        groups.setdefault(title, []).append(entry)
    parts = ["\n".join([f"{title}:", *lines]) for title, lines in groups.items() if lines]
    return "\n\n".join(parts) + "\n\n--help-all lists every flag and default." * (len(shown) < len(kind.model_fields))


def _default_settings(kind: type[JobSettings]) -> Iterator[tuple[str, dict[str, Any]]]:
    """By the task, and by whether a FILE is given."""
    if not issubclass(kind, InferenceSettings):
        yield "", dict(kind.model_construct())
        return
    for task in get_args(kind.model_fields["task"].annotation):
        yield task, dict(resolve(kind, {"task": task}), task=None)
        if {"file", "check"} <= kind.model_fields.keys():
            yield f"{task} FILE", dict(resolve(kind, {"task": task, "file": ""}), task=None, file=None)


def _presets(kind: type[JobSettings]) -> Iterator[tuple[str, str]]:
    """A title and an entry for each purpose."""
    found: dict[tuple[bool, str], dict[str, list[str]]] = {}
    for task in get_args(kind.model_fields["task"].annotation):
        for name, preset in TASKS[task].presets.items():
            if preset.stages.keys() & {"any", *kind.model_construct().stages}:
                found.setdefault((preset.ablation, preset.purpose), {}).setdefault(name, []).append(task)
    for (ablation, purpose), names in sorted(found.items(), key=lambda item: item[0][0]):
        (task, *others), *_ = names.values()
        entry = _entry(", ".join(names), purpose if others else f"{task}: {purpose}")
        yield "Presets for the papers' ablations" if ablation else "Presets", entry


def _usage(name: str, field: FieldInfo, everything: bool) -> str:
    types = list(types_in(field.annotation))
    choices = [each for each in types if isinstance(each, str)]
    value = next(_VALUES[each] for each in _VALUES if each in types or each is Literal)
    value = "{" + ",".join(choices) + "}" if choices and (everything or len(choices) < 5) else value
    return POSITIONAL.get(name) or f"{flag_of(name, field)} {value}"


def _first_sentence(text: str | None) -> str:
    return re.split(r"\.(?:\s|$)|\s\(default", str(text))[0] + "."


def _entry(term: str, text: str, indent: int = _INDENT) -> str:
    term, lines = f"  {term}".rstrip(), textwrap.wrap(" ".join(text.split()), _WIDTH - indent, break_on_hyphens=False)
    lines = [term.ljust(indent) + lines[0], *lines[1:]] if len(term) < indent else [term, *lines]
    return ("\n" + " " * indent).join(lines)
