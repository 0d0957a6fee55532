"""A run that is validated, recorded and resumable, and its folder."""
