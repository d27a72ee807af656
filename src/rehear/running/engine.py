"""Working through jobs on an event loop, and stopping cleanly."""

import asyncio
import concurrent.futures
import contextlib
import sys
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any, TypeVar

from rehear.models.connection import Halt
from rehear.running import network

T = TypeVar("T")

INTERRUPTED = "interrupted"
_GRACE_SECONDS = 5
"""How long an interrupted run waits for the calls in flight, which are already paid for."""


async def work_through(jobs: Iterator[T], work: Callable[[T], Awaitable[None]], workers: int, halt: Halt) -> None:
    """Run each job once, `workers` at a time, until none is left or the run is halted."""

    async def worker() -> None:
        for count, job in enumerate(jobs, 1):
            await work(job)
            if halt.reason is not None:
                return
            if count % 64 == 0:  # Offline work never suspends, and Ctrl-C is noticed only when it does.
                await asyncio.sleep(0)

    tasks = [asyncio.create_task(worker()) for _ in range(workers)]
    try:
        finished, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
        for task in finished:
            task.result()
    except asyncio.CancelledError:
        halt.stop(INTERRUPTED)
        await asyncio.wait(tasks, timeout=_GRACE_SECONDS)
        raise
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def run_blocking(main: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end from ordinary code, even when called inside a running loop, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _run_in_thread(main)
    return _run(main)


def _run(main: Coroutine[Any, Any, T]) -> T:
    if sys.platform == "win32" or network.is_blocked():  # uvloop connects where no audit hook can see it.
        return asyncio.run(main)
    import uvloop

    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        return runner.run(main)


def _run_in_thread(main: Coroutine[Any, Any, T]) -> T:
    started: concurrent.futures.Future[asyncio.Task[T]] = concurrent.futures.Future()

    async def announced() -> T:
        task = asyncio.create_task(main)
        started.set_result(task)
        return await task

    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        ending = thread.submit(_run, announced())
        try:
            return ending.result()
        except KeyboardInterrupt:
            with contextlib.suppress(RuntimeError):  # The loop has just closed.
                started.result().get_loop().call_soon_threadsafe(started.result().cancel)
            raise
