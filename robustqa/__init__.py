"""Adapt a small encoder to a new domain from a handful of labelled examples."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from robustqa.classification.classifier import Classifier
    from robustqa.errors import InputError
    from robustqa.qa.decoding import Span
    from robustqa.qa.reader import Reader

__all__ = ["Classifier", "InputError", "Reader", "Span"]

# Lazy, so that the command line can answer without importing torch.
_HOMES = {
    "Classifier": "robustqa.classification.classifier",
    "InputError": "robustqa.errors",
    "Reader": "robustqa.qa.reader",
    "Span": "robustqa.qa.decoding",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
