"""The sheets of fields: meta-training, its control, the references, and the tables."""
