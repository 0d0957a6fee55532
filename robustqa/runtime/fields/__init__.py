"""Texts to windows of words, and their logits to the values of fields."""
