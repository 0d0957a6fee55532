"""What training and evaluation data have in common."""

import logging
from collections.abc import Hashable
from functools import lru_cache

from robustqa.data.folders import Datasets
from robustqa.data.records import Example, QAExample

log = logging.getLogger(__name__)


@lru_cache(maxsize=16)  # a passage's questions are adjacent
def _plain(text: str) -> int:
    return hash(" ".join(text.casefold().split()))


def _identities(example: Example) -> dict[str, Hashable]:
    if not isinstance(example, QAExample):
        return {"text": example.group}
    question, passage = _plain(example.question), _plain(example.context)
    return {"passage": passage, "question": question, "question and passage": (question, passage)}


def warn_of_overlap(training: Datasets[Example], evaluation: Datasets[Example]) -> None:
    seen = {item for examples in training.values() for example in examples for item in _identities(example).items()}
    for name, examples in evaluation.items():
        shared: dict[str, int] = {}
        for example in examples:
            for part, value in _identities(example).items():
                shared[part] = shared.get(part, 0) + ((part, value) in seen)
        if counts := ", ".join(f"{count} their {part}" for part, count in shared.items() if count):
            log.warning("%s: of %d examples, these share with the training data: %s", name, len(examples), counts)
