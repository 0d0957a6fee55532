"""Output layers: support vectors and targets in, weights out. Knows no text and no encoder."""
