"""Renderers for other programs: a pull request, a CI system and a spreadsheet."""
