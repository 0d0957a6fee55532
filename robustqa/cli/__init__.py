"""Flags in, one call, text out."""
