"""Few-shot question answering on seven target domains."""
