"""Named cells in numbered rows, and which column holds what."""
