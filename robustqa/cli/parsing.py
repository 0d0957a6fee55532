"""A job's settings as flags. Values stay text here: the resolver checks them, as it does Python's."""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn, get_args, get_origin

from pydantic.fields import FieldInfo

from robustqa.errors import InputError

POSITIONAL = {"file": "FILE", "runs": "RUN...", "run": "RUN", "query": "QUESTION", "paths": "PATH..."}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def flag_of(name: str, field: FieldInfo) -> str:
    negation = "no-" if field.default is True else ""
    return POSITIONAL.get(name) or f"--{negation}{str(field.validation_alias or name).replace('_', '-')}"


def types_in(annotation: Any) -> Iterator[Any]:
    """The annotation, and all that is nested in it."""
    yield annotation
    for inner in get_args(annotation):
        yield from types_in(inner)


def parse(fields: Mapping[str, FieldInfo], arguments: Sequence[str], null: str | None) -> dict[str, Any]:
    """Only the flags that were given. The word `null` unsets one. A list is repeated, or has commas."""
    parser = _Parser(add_help=False, allow_abbrev=False, argument_default=argparse.SUPPRESS)
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("--help-all", action="store_true")
    for name, field in fields.items():
        flag, keyword = flag_of(name, field), str(field.validation_alias or name)
        is_list = any(get_origin(each) is list for each in types_in(field.annotation))
        if name in POSITIONAL:
            parser.add_argument(name, nargs="*" if is_list else "?")
        elif field.annotation is bool:
            parser.add_argument(flag, dest=keyword, action="store_false" if field.default else "store_true")
        else:
            parser.add_argument(flag, dest=keyword, action="append" if is_list else "store")
    given = vars(parser.parse_args(arguments))
    for name, value in given.items():
        if value in (null, [null]):
            given[name] = None
        elif isinstance(value, list) and name != "paths":
            given[name] = [item.strip(' "') for text in value for item in text.strip("[]").split(",") if item.strip()]
    return given
