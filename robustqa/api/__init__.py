"""All that a user calls. Nothing here imports torch until the input has been checked, but for the model classes."""
