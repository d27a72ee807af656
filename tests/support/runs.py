"""Short ways to make and look into runs."""

import sys
from pathlib import Path

import rehear
from rehear.archive.revisions import on_the_grid
from support.cases import system_one

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def fixture_run(cases, recipe="route", **options):
    return rehear.evaluate(recipe, cases, **{"client": system_one} | options)


def live_run(cases, recipe="route", **options):
    """A run against the `server` fixture."""
    return rehear.evaluate(recipe, cases, **{"model": "jev-1.13.0"} | options)


def only_row(run):
    (row,) = run.rows()
    return row


def outcomes(run):
    return sorted((row.id, row.repeat, row.correct, row.ready, row.actual, on_the_grid(row)) for row in run.rows())


def unpacked(file):
    return zstd.decompress(file.read_bytes()) if file.suffix == ".zst" else file.read_bytes()


def every_byte(folder):
    return b"".join(unpacked(file) for file in Path(folder).rglob("*") if file.is_file())
