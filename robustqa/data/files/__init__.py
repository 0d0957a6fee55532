"""Bytes in and out: text, JSON, limits and the one writer."""
