"""Texts to rows, and logits to answers, in numpy and tokenizers. The package and its exports both run this.

An export holds a copy of this folder, so imports within it are relative.
"""
