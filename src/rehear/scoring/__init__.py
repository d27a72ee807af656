"""Judging a result against what a case expects."""
