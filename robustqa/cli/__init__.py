"""Flags in, one call, exit code out. Nothing here imports torch until the input has been checked."""
