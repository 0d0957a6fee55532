"""Whether a generated span head reads its support set, on tasks that it never saw."""
