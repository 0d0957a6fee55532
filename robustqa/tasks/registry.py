"""The one place that names every task. The first is the default. Imports no torch."""

from robustqa.tasks.classification.spec import CLASSIFICATION, ClassificationOptions
from robustqa.tasks.fields.spec import FIELDS, FieldsOptions
from robustqa.tasks.qa.spec import QA, QAOptions

TASKS = {spec.name: spec for spec in (QA, CLASSIFICATION, FIELDS)}


class TaskOptions(FieldsOptions, ClassificationOptions, QAOptions):
    """Every task's options."""
