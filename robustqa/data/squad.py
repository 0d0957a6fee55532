"""The released path of `read_squad`."""

from robustqa.tasks.qa.spec import QA

read_squad = QA.examples
