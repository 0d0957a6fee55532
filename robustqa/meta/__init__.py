"""Meta-learning: `algorithm` is the method, and `task` what it needs of a task. Knows no spans and no labels."""
