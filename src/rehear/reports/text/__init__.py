"""Reports and comparisons as plain text, with ASCII decoration."""
