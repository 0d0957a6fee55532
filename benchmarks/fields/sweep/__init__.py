"""Many variants of the fields' meta-training side by side on one GPU, on the same episodes."""
