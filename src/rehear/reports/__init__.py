"""Reports and comparisons as data, and their renderers. Nothing here runs a recipe."""
