"""Fitting a few examples in memory, and checking on held-out ones that it helps."""
