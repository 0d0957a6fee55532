"""One folder for each kind of task: its examples, rows, targets, loss, metrics and recipes."""
