"""Finding a saved model, and exporting one."""
