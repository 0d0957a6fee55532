"""The base of all settings. Each field is a keyword in Python and a flag, and its docstring is the flag's help."""

from typing import Annotated, ClassVar

from pydantic import BaseModel, ConfigDict, Field

Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )
    title: ClassVar[str]  # heads a subclass's own fields in the help


def flag_name(name: str) -> str:
    return f"--{name.replace('_', '-')}"
