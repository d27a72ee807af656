"""Filling in a sample, as a person with a spreadsheet would."""

import csv
from pathlib import Path


def read_table(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_table(path, rows, encoding="utf-8", **dialect):
    with Path(path).open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def fill_in(path, cells):
    """`cells` is given each row, and returns what is typed into it."""
    return write_table(path, [row | cells(row) for row in read_table(path)])
