"""Extractive question answering: windows, span head, decoding, metrics and the Reader."""
