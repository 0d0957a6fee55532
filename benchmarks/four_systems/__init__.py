"""The QA report's comparison: baseline, single, multi and large."""
