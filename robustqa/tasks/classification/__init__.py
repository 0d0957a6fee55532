"""Few-shot classification: its rows, its tasks, its head, its scores and the Classifier."""
