"""Finding a saved model."""
