"""Commands that several tests run as real processes."""

import time

EVALUATE = ("evaluate", "route", "--cases", "cases.jsonl", "--model", "jev-1.13.0", "--out", "run")
ISOLATED = ("unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")
"""What follows runs in a network namespace that has only loopback."""


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()
        time.sleep(0.001)
