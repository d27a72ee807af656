"""Reports and comparisons as data. Their renderers are in the folders below. Nothing here runs a recipe."""
