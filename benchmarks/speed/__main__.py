"""Install the peers, then measure in a network namespace that has only loopback. Linux only."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from speed import peers, server, targets, wide

PARTS = {
    "peers": targets.against_peers,
    "limits": targets.against_limits,
    "phases": targets.by_phase,
    "scale": targets.at_scale,
    "wide": wide.other_shapes,
    "ray": wide.on_ray,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--banking", type=lambda name: Path(name).resolve(), help="Banking77 as a file of route cases")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.isolated:
        if "peers" in options.parts:
            peers.install()
        os.environ["PYTHONPATH"] = str(Path(__file__).resolve().parent.parent)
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
        for part in options.parts:
            PARTS[part](options)


main()
