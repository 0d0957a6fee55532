"""More domains to meta-train on, made by programs. Their labels are model-labelled or made up."""
