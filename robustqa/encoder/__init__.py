"""The backbone, its batching and its precision."""
