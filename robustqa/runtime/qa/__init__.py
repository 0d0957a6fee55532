"""Questions to windows, and their logits to spans."""
