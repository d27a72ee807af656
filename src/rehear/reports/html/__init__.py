"""Reports and comparisons as single HTML files that make no request."""
