"""The one training loop, run folders, checkpoints and resuming."""
