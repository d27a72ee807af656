"""Seeded simulations of `rehear.stats`. The tests run the same scenarios with fewer samples."""
