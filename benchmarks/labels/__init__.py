"""The default classifier: its meta-training, and its scores against its references."""
