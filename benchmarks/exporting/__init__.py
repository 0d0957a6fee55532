"""Exports against stock set-ups: their answers, their rates, their size, and a server under load."""
