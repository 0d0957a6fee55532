"""The target domains, the halves that recipes are chosen and reported on, and the k examples to adapt to."""

import random
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness import examples_in
from robustqa.tasks.qa.examples import QAExample
from robustqa.tasks.qa.spec import IN_DOMAIN, OUT_OF_DOMAIN

EXTRA = ("bioasq", "drop", "hotpotqa", "policyqa")
ROBUSTQA = tuple(OUT_OF_DOMAIN.split(","))


@dataclass(frozen=True)
class Domain:
    name: str
    training: list[QAExample]
    halves: dict[str, list[QAExample]]

    @classmethod
    def read(cls, data_dir: Path, name: str) -> "Domain":
        """RobustQA's validation files are too small to divide, so nothing is chosen on them."""
        family = "extra" if name in EXTRA else "oodomain"
        training, validation = (examples_in(data_dir / f"{family}_{split}", name) for split in ("train", "val"))
        # A group is a hash of the passage, so this division is random and the same everywhere.
        tuning = set(sorted({example.group for example in validation})[::2]) if name in EXTRA else set()
        halves = {
            "tune": [example for example in validation if example.group in tuning],
            "report": [example for example in validation if example.group not in tuning],
        }
        return cls(name, training, halves)

    def shots(self, count: int, seed: int) -> list[QAExample]:
        """In the file's order."""
        chosen = random.Random(seed).sample(range(len(self.training)), min(count, len(self.training)))
        return [self.training[index] for index in sorted(chosen)]


def in_domain(data_dir: Path) -> dict[str, list[QAExample]]:
    """The questions to meta-train on. SQuAD's must come from its validation file: the reader has seen the others."""
    datasets = {name: examples_in(data_dir / "indomain_val", name) for name in IN_DOMAIN.split(",")}
    datasets["nat_questions"] += examples_in(data_dir / "indomain_train", "nat_questions")[:1000]
    return datasets


def wrong_domain(name: str) -> str:
    family = EXTRA if name in EXTRA else ROBUSTQA
    return family[(family.index(name) + 1) % len(family)]
