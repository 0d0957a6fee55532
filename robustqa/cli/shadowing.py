"""The checkout's `evaluate.py` hides the `evaluate` package whenever the checkout is on `sys.path`."""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path


def import_hidden_package(name: str, script: str) -> None:
    """Called by a script that was imported in a package's place: load that package under its own name.

    `import` returns whatever `sys.modules` holds once the script has run, so the importer never sees the script.
    """
    folder = Path(script).resolve().parent
    spec = PathFinder.find_spec(name, [entry for entry in sys.path if Path(entry).resolve() != folder])
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)
    sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
