"""Print the figures of docs/statistics.md: `PYTHONPATH=benchmarks python -m simulations [--run DIR]...`"""

import argparse
from pathlib import Path

import numpy as np

import rehear
from simulations import alarms, tables


def main() -> None:
    parser = argparse.ArgumentParser(prog="simulations", description=__doc__)
    parser.add_argument("--run", type=Path, action="append", default=[], help="an archive to resample; repeat to pool")
    parser.add_argument("--samples", type=int, default=2_000, help="samples in each setting")
    arguments = parser.parse_args()
    if arguments.samples < 1:
        parser.error("--samples must be at least 1")

    if arguments.run:
        rows = (row for folder in arguments.run for row in rehear.read_run(folder).rows())
        outcomes = [(row.confidence, row.correct) for row in rows if row.confidence is not None]
        if not outcomes:
            parser.error("no case in those runs has a confidence")
        confidence, correct = map(np.array, zip(*outcomes, strict=True))
        tables.print_resampled(confidence, correct, arguments.samples)
    tables.print_synthetic(arguments.samples)
    tables.print_winners(arguments.samples // 2 or 1)
    tables.print_policies(arguments.samples // 2 or 1)
    tables.print_advice(arguments.samples)
    tables.print_intervals(arguments.samples)
    tables.print_corrections(arguments.samples)
    tables.print_comparisons(arguments.samples)
    tables.print_power(arguments.samples)
    tables.print_found(arguments.samples)
    alarms.print_alarms(arguments.samples)


if __name__ == "__main__":
    main()
