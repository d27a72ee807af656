"""What `test_ray` runs inside its network namespace."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import rehear
from rehear.catalog.demo import demo_cases
from support.cases import PRICE, mixed_cases, system_one, write_cases
from support.files import write
from support.runs import every_byte, live_run, outcomes
from support.server import KEY, Server
from support.triage import TRIAGE

# Notes where it ran, makes an outside call, and kills its worker once, after that case's model call was paid for.
ROAMING = "import os\nfrom pathlib import Path\n" + TRIAGE.replace(
    "    ready = ",
    """\
    await ctx.call("lookup", len, ticket.request)
    if "RAY_RAYLET_PID" in os.environ:
        Path(f"node-{os.environ['RAY_RAYLET_PID']}").touch()
        if ticket.request.endswith("#77") and not Path("killed").exists():
            Path("killed").touch()
            os.kill(os.getpid(), 9)
    ready = """,
)


def private_instance(server):
    """From the command line, on the embedded model."""
    cases = write_cases(json.loads(rehear.jsonio.dumps(list(demo_cases())[:60])))
    flags = ("--cases", cases, "--out", "run", "--executor", "ray", "--workers", "2")
    write("checks.py", "def never(expected, actual):\n    return False\n")
    flags += ("--match", "suggestedRoute=checks.py:never")
    subprocess.run([sys.executable, "-m", "rehear", "evaluate", "route", *flags], check=True)
    answers = [
        {row.id: row.actual for row in run.rows()} for run in (rehear.read_run("run"), rehear.evaluate("route", cases))
    ]
    assert answers[0] == answers[1]
    assert rehear.read_run("run").report.wrong == len(answers[0])
    assert KEY.encode() not in ray_logs()


def imported_first(server):
    """The private instance keeps to loopback, though Ray has read its variables before rehear could set them."""
    import ray

    from rehear.running.cluster.instance import ray_session

    # The namespace has no other address for Ray to choose, so this looks at the switch itself.
    constants, start, may_leave_loopback = ray._private.ray_constants, ray.init, []

    def init(*arguments, **options):
        may_leave_loopback.append(constants.ENABLE_RAY_CLUSTER)
        return start(*arguments, **options)

    ray.init = init
    with ray_session(None, 1):
        assert may_leave_loopback == [False]
    assert constants.ENABLE_RAY_CLUSTER


def cluster(server):
    cases, recipe = mixed_cases(200), f"{write('roaming.py', ROAMING)}:triage"
    alone = live_run(cases, recipe)
    from ray._private.runtime_env import uv_runtime_env_hook  # As a host does that has imported Ray, under `uv run`.

    uv_runtime_env_hook._get_uv_run_cmdline = lambda: pytest.fail("Ray is about to upload the project")
    with two_nodes() as address:
        on_ray = {"executor": "ray", "ray_address": address}

        server.requests.clear()
        spread = live_run(cases, recipe, **on_ray)
        assert outcomes(spread) == outcomes(alone)
        assert (Path("killed").exists(), len(list(Path().glob("node-*")))) == (True, 2)
        assert len(server.requests) == 200
        assert spread.report.usage.requests == 400

        replays = [rehear.replay(spread, min_confidence=0.9, **where) for where in ({}, on_ray)]
        assert list(replays[0].rows()) == list(replays[1].rows())

        server.requests.clear()
        with pytest.raises(rehear.Stopped, match="max_requests"):
            live_run(cases, max_requests=50, out="limited", **on_ray)
        assert len(server.requests) == 50
        server.respond = lambda request: system_one(request.body) | {"usage": None}
        with pytest.raises(rehear.Stopped, match="budget"):
            live_run(cases, out="limited", resume=True, prices=PRICE, budget=0.0276, **on_ray)
        assert len(server.requests) == 60

        def process_id(request):
            return {"suggestedRoute": "billing", "confidence": 1, "process": os.getpid()}

        processes = {row.result["process"] for row in rehear.evaluate(process_id, cases, **on_ray).rows()}
        assert os.getpid() not in processes
    assert "RAY_USAGE_STATS_ENABLED" not in os.environ
    assert KEY.encode() not in ray_logs() + every_byte(".")


@contextlib.contextmanager
def two_nodes():
    os.environ["RAY_AUTH_TOKEN"] = os.urandom(16).hex()
    # The nodes get no key, and not 127.0.0.1, for which Ray looks up an outward address.
    # The file keeps Ray from asking the clouds' metadata services where it is.
    home = write("home/ray_bootstrap_config.yaml", "{}").parent.resolve()
    settings = {"HOME": str(home), "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
    environment = {name: value for name, value in os.environ.items() if value != KEY} | settings
    start = [Path(sys.executable).with_name("ray"), "start", "--block", "--num-cpus=1"]
    start += ["--object-store-memory=100000000"]
    with contextlib.ExitStack() as nodes:
        head = ["--head", "--node-ip-address=127.0.0.2", "--port=6379", "--include-dashboard=false"]
        for role in (head, ["--node-ip-address=127.0.0.3", "--address=127.0.0.2:6379"]):
            node = nodes.enter_context(subprocess.Popen([*start, *role], env=environment, stdout=subprocess.PIPE))
            nodes.callback(node.terminate)
            assert any(b"block forever" in line for line in node.stdout)
        yield "127.0.0.2:6379"


def ray_logs():
    files = [file for file in Path(os.environ["RAY_TMPDIR"]).rglob("*") if file.is_file()]
    assert files
    return b"".join(file.read_bytes() for file in files)


if __name__ == "__main__":
    with Server() as stand_in:
        os.environ.update(TYPESAFE_BASE_URL=stand_in.url, TYPESAFE_API_KEY=KEY)
        globals()[sys.argv[1]](stand_in)
