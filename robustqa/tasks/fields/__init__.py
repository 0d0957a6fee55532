"""Fields: the same few things, picked out of many texts."""
