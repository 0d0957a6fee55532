"""The one place that names every task. The first is the default. Imports no torch."""

from robustqa.tasks.classification.spec import CLASSIFICATION, ClassificationOptions
from robustqa.tasks.qa.spec import QA, QAOptions

TASKS = {spec.name: spec for spec in (QA, CLASSIFICATION)}


class TaskOptions(ClassificationOptions, QAOptions):
    """Every task's options."""
