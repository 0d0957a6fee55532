"""One function for each command, with the same name. Its keywords are the flags, and `str` of its result the output."""
