"""Write the made domains: a file for each kind, with a line for each domain.

Needs Faker, spaCy with `en_core_web_md`, and WordNet 3.0's data files.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random

from benchmarks.fields.data import Row, write_folders
from benchmarks.fields.made.concepts import Concepts
from benchmarks.fields.made.forms import form_domain
from benchmarks.fields.made.phrases import parsed, passages
from benchmarks.fields.made.swapped import Swapped
from benchmarks.fields.made.values import Values
from benchmarks.fields.made.wordnet import WordNet
from robustqa.data.files.predictions import write_predictions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, default=Path("datasets"), help="holds fields, labels and qa")
    parser.add_argument("--save-dir", type=Path, default=Path("save/fields"))
    parser.add_argument("--wordnet", type=Path, default=Path("/usr/share/wordnet"))
    parser.add_argument("--domains", type=int, default=1000, help="of each kind")
    options = parser.parse_args()
    folder, wordnet, rng = options.save_dir, WordNet(options.wordnet), Random(42)
    write_folders(options.data_dir / "fields", folder)
    if not (phrases := folder / "phrases.jsonl").exists():
        write_predictions(phrases, parsed(passages(options.data_dir), wordnet.kinds))
    concepts = Concepts(_rows(phrases))
    values, paths = Values(concepts, rng), sorted((folder / "fields_train").iterdir())
    real = (row | {"domain": f"{path.stem}/{row['domain']}"} for path in paths for row in _rows(path))
    makers: dict[str, Callable[[Random], list[Row]]] = {
        "concepts": concepts.domain,
        "swapped": Swapped(real, values).domain,
        "forms": partial(form_domain, values, wordnet.synonyms(concepts.words())),
    }
    for kind, make in makers.items():
        write_predictions(folder / "made" / f"{kind}.jsonl", ({"rows": make(rng)} for _ in range(options.domains)))


def _rows(path: Path) -> list[Row]:
    return list(map(json.loads, path.read_bytes().splitlines()))


if __name__ == "__main__":
    main()
