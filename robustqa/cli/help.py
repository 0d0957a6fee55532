"""The help texts."""

import re
import textwrap
from itertools import product
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from robustqa.api.recipes import resolve
from robustqa.api.settings import InferenceSettings, JobSettings
from robustqa.cli.commands import COMMANDS, Command
from robustqa.cli.parsing import POSITIONAL, flag_of, types_in
from robustqa.tasks.registry import TASKS

_WIDTH, _INDENT = 100, 28


def overview() -> str:
    lines = (_entry(name, _first_sentence(command.load()[0].__doc__), 14) for name, command in COMMANDS.items())
    return "\n".join(["usage: robustqa COMMAND [flags]", "", *lines, "", "`robustqa COMMAND --help` has examples."])


def command_help(command: Command, everything: bool) -> str:
    function, kind = command.load()
    shown = list(kind.model_fields) if everything or not command.common else command.common.split()
    groups: dict[str, list[str]] = {"Data and output": [], "Model": []}
    variants = _variants(kind)
    for name in sorted(shown, key=lambda name: name not in POSITIONAL):
        field = kind.model_fields[name]
        owner = next(base for base in reversed(kind.__mro__) if name in vars(base).get("__annotations__", ()))
        text = " ".join(str(field.description).split()) if everything else _first_sentence(field.description)
        defaults = {
            title: str(values.get(name) or "") for title, values in variants.items() if field.annotation is not bool
        }
        if len(set(defaults.values())) == 1 and (default := next(iter(defaults.values()))):
            text += f" Default: {default}."
        elif everything and any(defaults.values()):
            text += f" Default: {'; '.join(f'{value} ({title})' for title, value in defaults.items() if value)}."
        title = owner.title if everything or owner.title in groups or command.name == "predict" else "Settings"  # type: ignore[attr-defined]
        groups.setdefault(title, []).append(_entry(f"{flag_of(name, field)} {_value(name, field, everything)}", text))
    if "preset" in shown:
        groups |= _presets(kind)
    parts = ["\n".join(["Examples:", *(f"  robustqa {command.name} {example}" for example in command.examples)])]
    parts += [textwrap.fill(" ".join(str(function.__doc__).split("\n\n")[0].split()), _WIDTH)]
    parts += ["\n".join([f"{title}:", *lines]) for title, lines in groups.items() if lines]
    return "\n\n".join(
        parts + ["--help-all lists every flag and its defaults."] * (len(shown) < len(kind.model_fields))
    )


def _variants(kind: type[JobSettings]) -> dict[str, dict[str, Any]]:
    """The default settings, by the task and by whether a FILE is given."""
    if not issubclass(kind, InferenceSettings):
        return {"": {name: field.default for name, field in kind.model_fields.items() if not field.is_required()}}
    files: dict[str, Any] = {"": {}} | (
        {" FILE": {"file": ""}} if {"file", "check"} <= kind.model_fields.keys() else {}
    )
    tasks = get_args(kind.model_fields["task"].annotation)
    return {
        task + title: resolve(kind, {"task": task, **file}).model_dump(exclude={"task", "file"})
        for task, (title, file) in product(tasks, files.items())
    }


def _presets(kind: type[JobSettings]) -> dict[str, list[str]]:
    stages = {"any", *kind.model_construct().stages}
    found: dict[tuple[bool, str], dict[str, list[str]]] = {}
    for task in get_args(kind.model_fields["task"].annotation):
        for name, preset in TASKS[task].presets.items():
            if stages & preset.stages.keys():
                found.setdefault((preset.ablation, preset.purpose), {}).setdefault(name, []).append(task)
    groups: dict[str, list[str]] = {"Presets": [], "Presets for the papers' ablations": []}
    for (ablation, purpose), names in found.items():
        tasks = next(iter(names.values()))
        [*groups.values()][ablation].append(
            _entry(", ".join(names), f"{tasks[0]}: {purpose}" if len(tasks) < len(TASKS) else purpose)
        )
    return groups


def _value(name: str, field: FieldInfo, everything: bool) -> str:
    choices = [
        choice for each in types_in(field.annotation) if get_origin(each) is Literal for choice in get_args(each)
    ]
    if choices and (everything or len(choices) < 5):
        return "{" + ",".join(choices) + "}"
    kinds = {bool: "", Path: "PATH", int: "N", float: "X"}
    return (
        ""
        if name in POSITIONAL
        else next((kinds[each] for each in kinds if each in types_in(field.annotation)), "TEXT")
    )


def _first_sentence(text: str | None) -> str:
    return re.split(r"\.(?: |$)| \(default", " ".join(str(text).split()))[0] + "."


def _entry(term: str, text: str, indent: int = _INDENT) -> str:
    term = f"  {term}".rstrip()
    body = textwrap.fill(
        text, _WIDTH, initial_indent=" " * indent, subsequent_indent=" " * indent, break_on_hyphens=False
    )
    return term + (body[len(term) :] if len(term) < indent - 1 else f"\n{body}")
