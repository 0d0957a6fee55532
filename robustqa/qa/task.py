"""The released path of `QATask`."""

from robustqa.tasks.qa.task import QATask as QATask
