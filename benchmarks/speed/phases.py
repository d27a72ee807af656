"""Print how long each phase of one piece of work takes: `phases.py CASES RUN WORK`."""

import asyncio
import gc
import os
import sys
import time
from importlib import import_module
from itertools import pairwise

os.environ["OPENBLAS_THREAD_TIMEOUT"] = "20"  # These two are as the command line has them.
gc.set_threshold(50_000)
cases, run, work = sys.argv[1:]
marks = [time.perf_counter()]


def mark():
    marks.append(time.perf_counter())


def progress(done, total):
    if done in (1, total):
        mark()


async def send_again(rehear):
    from rehear.jsonio import dumps
    from rehear.models.http import HttpTransport

    requests = iter([dumps(saved.exchanges[0].request) for saved in rehear.read_run(run).checkpoints()])
    transport = HttpTransport(os.environ["TYPESAFE_BASE_URL"] + "/v1/systemone", {}, 60)

    async def worker():
        for request in requests:
            await transport.send(request)

    mark()
    await asyncio.gather(*(worker() for _ in range(32)))
    mark()


import_module("numpy")
mark()
if work == "evaluate":  # The embedded model has it loaded later, beside its weights.
    import_module("scipy.special")
mark()
if work != "bare embedding":
    import_module("rehear.cli").parser_for("evaluate")
    import_module("rehear.running.evaluate")
    rehear = import_module("rehear")
mark()
if work in ("evaluate", "embedded model"):
    limits = {"concurrency": 32, "max_cases": 10**7, "max_requests": 10**7}
    model = "jev-1.13.0" if work == "evaluate" else "local"
    rehear.evaluate("route", cases, model=model, mode="fixture", progress=progress, **limits)
elif work == "replay":
    rehear.replay(run, min_confidence=0.9, progress=progress)
elif work == "bare HTTP":
    import_module("uvloop").run(send_again(rehear))
else:
    bare = import_module("speed.bare_onnx")
    mark()
    bare.embed_all()
    mark()
mark()
print(*(later - earlier for earlier, later in pairwise(marks)))
