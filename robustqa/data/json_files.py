"""Reading a JSON file against a schema, and writing one whole or not at all."""

import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from robustqa.errors import InputError, describe, first_line

T = TypeVar("T")


def read_json(path: Path, schema: type[T]) -> T:
    try:
        return TypeAdapter(schema).validate_python(json.loads(path.read_bytes()))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: line {error.lineno}, column {error.colno}: not valid JSON ({error.msg})") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start}: not Unicode text; save the file as UTF-8 JSON") from None
    except RecursionError:
        raise InputError(f"{path}: the JSON is nested too deeply") from None
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error)}") from None
    except ValueError as error:
        raise InputError(f"{path}: {first_line(error)}") from None


def write_json(path: Path, content: Any, indent: int | None = 2) -> None:
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(json.dumps(content, indent=indent, ensure_ascii=False) + "\n", encoding="utf-8")
    partial.replace(path)
