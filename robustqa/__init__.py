"""Adapt a small encoder to a new domain from a handful of labelled examples."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from robustqa.api.classifier import Classifier as Classifier
    from robustqa.api.documents import Documents as Documents
    from robustqa.api.extractor import Extractor as Extractor
    from robustqa.api.reader import Reader as Reader
    from robustqa.data import Span as Span
    from robustqa.errors import InputError as InputError

# Lazy, so that the command line can answer without importing torch.
_HOMES = {"Classifier": "api.classifier", "InputError": "errors", "Reader": "api.reader", "Span": "data"}
_HOMES |= {"Extractor": "api.extractor", "Documents": "api.documents"}
__all__ = list(_HOMES)  # not the jobs: `import *` would hide the package `evaluate`
_HOMES |= {name: f"api.jobs.{name}" for name in ("train", "finetune", "evaluate", "predict", "export", "compare")}
_HOMES |= {name: f"api.jobs.{name}" for name in ("experiment", "benchmark", "analyse", "download", "demo", "fill")}
_HOMES |= {name: f"api.jobs.{name}" for name in ("ask", "serve")}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"robustqa.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
