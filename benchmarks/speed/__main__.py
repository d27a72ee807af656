"""Install the peers, then measure in a network namespace that has only loopback. Linux only."""

import argparse
import itertools
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from speed import peers, server, side_by_side, wide

BENCHMARKS = Path(__file__).resolve().parent.parent
PAGE = BENCHMARKS.parent / "docs/speed.md"

PARTS = {
    "peers": ("Beside the peers", side_by_side.usual_runs),
    "large": ("Reading large runs", side_by_side.large_runs),
    "scale": ("Growth", wide.at_scale),
    "logs": ("Certifying a log", wide.logs),
    "wide": ("Other shapes", wide.other_shapes),
    "ray": ("On Ray", wide.on_ray),
}
"""Each part's heading in the page, and the function that yields its table: the columns, then the rows."""


def table_lines(rows):
    columns = next(rows)
    for cells in itertools.chain([columns, ["---"] * len(columns)], rows):
        yield f"| {' | '.join(map(str, cells))} |\n"


def replace_table(heading, table):
    page = PAGE.read_text(encoding="utf-8")
    old = re.compile(r"(^\|.*\n)+", re.MULTILINE).search(page, page.index(f"\n## {heading}\n"))
    PAGE.write_text(page[: old.start()] + table + page[old.end() :], encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--write", action="store_true", help="also put each table in its place in docs/speed.md")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"there is no part {min(unknown)}; the parts are {', '.join(PARTS)}")
    if not options.isolated:
        if {"peers", "large"}.intersection(options.parts):
            peers.install()
        if "wide" in options.parts:
            wide.download_embedded_model()
        os.environ["PYTHONPATH"] = str(BENCHMARKS)
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Every tool is timed with its bytecode cached.
        inside = [sys.executable, "-m", "speed", "--isolated", *sys.argv[1:]]
        shell = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        sys.exit(subprocess.call(["unshare", "--map-root-user", "--net", *shell, *inside]))
    with server.running() as url, tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(dict.fromkeys(("TYPESAFE_API_KEY", "JEV_API_KEY", "OPENAI_API_KEY"), "dummy-key-0123456789"))
        os.environ.update(
            TYPESAFE_BASE_URL=f"{url}/0", TYPESAFE_AI_BASE_URL=f"{url}/0/v1", OPENAI_BASE_URL=f"{url}/0/v1"
        )
        for heading, measure in map(PARTS.get, options.parts):
            print(f"\n## {heading}\n")
            table = ""
            for line in table_lines(measure()):
                print(line, end="", flush=True)
                table += line
            if options.write:
                replace_table(heading, table)


if __name__ == "__main__":
    main()
