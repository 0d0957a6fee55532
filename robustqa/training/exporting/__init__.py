"""A learner in forms that run without this package, each checked against the original."""
