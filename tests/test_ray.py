"""Real Ray, in a network namespace that has only loopback. Each test is a script in `ray_scenarios`."""

import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support.needs import required
from support.processes import ISOLATED

import rehear

TESTS = Path(__file__).parent


@pytest.mark.parametrize("scenario", ["private_instance", "imported_first", "cluster"])
def test_on_ray(scenario):
    required(importlib.util.find_spec("ray"), "Ray")
    required(sys.platform == "linux" and not subprocess.call([*ISOLATED, "true"]), "a network namespace")
    # Ray's sockets live here, and their paths must be short.
    with tempfile.TemporaryDirectory() as logs:
        done = subprocess.run(
            [*ISOLATED, sys.executable, "-m", "support.ray_scenarios", scenario],
            env=os.environ | {"PYTHONPATH": str(TESTS), "RAY_TMPDIR": logs, "PYTHONWARNINGS": ""},
            capture_output=True,
            encoding="utf-8",
            timeout=500,
        )
    assert done.returncode == 0, done.stdout + done.stderr


def test_rays_flags_need_ray():
    with pytest.raises(rehear.RehearError, match="need executor='ray'"):
        rehear.replay("run", workers=2)
