"""Files to typed records. Knows no torch."""
