"""A folder of datasets, one file each, and the checks that span a whole dataset."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from robustqa.data.examples import Example
from robustqa.errors import InputError

log = logging.getLogger(__name__)

E = TypeVar("E", bound=Example)
Datasets = Mapping[str, Sequence[E]]
EVERY_FILE = "*"
SAMPLE = Path(__file__).with_name("sample")


def dataset_name(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def read_datasets(folder: Path, names: Sequence[str], read: Callable[[Path], Sequence[E]]) -> Datasets[E]:
    """Read each dataset from the file of its name, with or without an extension."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such data folder; `robustqa download` fetches the data, or use --data-dir")
    files = sorted(path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    if list(names) == [EVERY_FILE]:
        names = list(dict.fromkeys(dataset_name(path) for path in files)) or names
    paths = {}
    for name in names:
        matches = [path for path in files if path.name == name]
        matches = matches or [path for path in files if name in (path.stem, dataset_name(path))]
        if not matches:
            found = ", ".join(path.name for path in files) or "nothing; `robustqa download` fetches the data"
            raise InputError(f"{folder}: unknown dataset {name!r}; the folder holds {found}")
        if len(matches) > 1:
            raise InputError(f"{folder}: {name!r} could be {' or '.join(path.name for path in matches)}; name one")
        paths[name] = matches[0]
    return by_domain({name: read(path) for name, path in paths.items()})


def by_domain(files: Datasets[E]) -> Datasets[E]:
    datasets: dict[str, list[E]] = {}
    for name, examples in files.items():
        for example in examples:
            datasets.setdefault(example.domain or name, []).append(example)
    return datasets


def require_labels(folder: Path, datasets: Datasets[Example], reason: str) -> None:
    for name, examples in datasets.items():
        unlabelled = [example.id for example in examples if not example.labelled]
        if unlabelled:
            count = f"{len(unlabelled)} of {len(examples)}"
            raise InputError(f"{folder / name}: id {unlabelled[0]!r} has no label ({count} have none); {reason}")


def require_unique_ids(folder: Path, datasets: Datasets[Example]) -> None:
    home: dict[str, str] = {}
    for name, examples in datasets.items():
        for example in examples:
            if example.id in home:
                cause = f"id {example.id!r} is already used in {home[example.id]}"
                raise InputError(f"{folder / name}: {cause}; a submission needs unique ids")
            home[example.id] = name


def warn_of_overlap(training: Datasets[Example], evaluation: Datasets[Example]) -> None:
    seen = {item for examples in training.values() for example in examples for item in example.parts.items()}
    for name, examples in evaluation.items():
        shared: dict[str, int] = {}
        for example in examples:
            for part, value in example.parts.items():
                shared[part] = shared.get(part, 0) + ((part, value) in seen)
        if counts := ", ".join(f"{count} their {part}" for part, count in shared.items() if count):
            log.warning("%s: of %d examples, these share with the training data: %s", name, len(examples), counts)
