"""The released home of `robustqa.tasks.qa`."""
