"""The one place that names every task. The first is the default. Imports no torch."""

from robustqa.tasks.classification.options import ClassificationOptions
from robustqa.tasks.classification.spec import CLASSIFICATION
from robustqa.tasks.qa.options import QAOptions
from robustqa.tasks.qa.spec import QA

TASKS = {spec.name: spec for spec in (QA, CLASSIFICATION)}


class TaskOptions(ClassificationOptions, QAOptions):
    """Every task's options."""
