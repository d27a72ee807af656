"""What a live run and a replay share: where recipes run, working through the cases, and sealing the folder."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import sys
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from msgspec import UNSET

from rehear.archive.files import Log
from rehear.archive.records import FIRST_FORMAT, Row, RunInfo
from rehear.archive.writer import Writer
from rehear.cases.case import Case
from rehear.errors import RehearError
from rehear.models.connection import StopSignal
from rehear.models.transport import Transport
from rehear.policy import Policy, SelectedOn
from rehear.recipes import watching
from rehear.recipes.modules import importable
from rehear.reports.build import build_report
from rehear.reports.report import Report
from rehear.reports.thresholds import Search
from rehear.running.case_runner import CaseRunner
from rehear.running.recording import Recording, Source
from rehear.running.settings import Placement

T = TypeVar("T")

INTERRUPTED = "interrupted"
_GRACE_SECONDS = 5
"""How long an interrupted run waits for the calls in flight, which are already paid for."""
_LOOP: contextvars.ContextVar[asyncio.Runner | None] = contextvars.ContextVar("rehear_loop", default=None)


class Executor:
    """Runs recipes in this process. Wherever they run, the archive, the limits and the keys stay in this one."""

    width = 1
    """How many cases must be under way to keep it busy."""

    def __init__(self, runner: CaseRunner) -> None:
        self.runner = runner

    def judge(self, case: Case, input_hash: str, recording: Recording, source: Source | None) -> Awaitable[Row]:
        return self.runner.judge(case, input_hash, recording, source)

    def host(self, transport: Transport) -> Transport:
        """The transport to use for a model that computes its answers rather than fetching them."""
        return transport

    async def __aenter__(self) -> None:
        pass

    async def __aexit__(self, *exception: object) -> None:
        pass


@contextlib.contextmanager
def executor_for(placement: Placement, runner: CaseRunner) -> Iterator[Executor]:
    if placement.executor == "local":
        yield Executor(runner)
        return
    from rehear.running.cluster.driver import RayExecutor
    from rehear.running.cluster.instance import ray_session

    with ray_session(placement.ray_address, placement.workers) as session:
        yield RayExecutor(runner, session, placement.workers)


async def work_through(jobs: Iterator[T], work: Callable[[T], Awaitable[None]], workers: int, stop: StopSignal) -> None:
    """Run each job once, `workers` at a time, until none is left or the run is stopped."""

    async def worker() -> None:
        for count, job in enumerate(jobs if stop.reason is None else (), 1):
            try:
                await work(job)
            except RehearError as error:
                stop.set(error.message)
                raise
            if stop.reason is not None:
                return
            if count % 64 == 0:  # Offline work never suspends, and Ctrl-C is noticed only when it does.
                await asyncio.sleep(0)

    tasks = [asyncio.create_task(worker()) for _ in range(workers)]
    try:
        finished, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
        for task in filter(finished.__contains__, tasks):  # Of several errors, the first worker's.
            task.result()
    except asyncio.CancelledError:
        stop.set(INTERRUPTED)
        await asyncio.wait(tasks, timeout=_GRACE_SECONDS)
        raise
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def run_blocking(main: Coroutine[Any, Any, T], runner: CaseRunner | None = None) -> T:
    """Run a coroutine to its end from ordinary code, even when called inside a running loop, as in a notebook."""
    with on_one_loop() as loop, importable(runner.subject.code.import_path if runner else ()):
        if _is_inside_a_loop():
            return _run_in_thread(loop, main)
        with runner.watchdog.breaking_in() if runner else contextlib.nullcontext():
            return loop.run(_alone(main), context=contextvars.copy_context())


@contextlib.contextmanager
def on_one_loop() -> Iterator[asyncio.Runner]:
    """Keep one event loop for every step inside, since a recipe's semaphores and clients belong to their first."""
    if loop := _LOOP.get():
        yield loop
        return
    token = _LOOP.set(loop := asyncio.Runner(loop_factory=_loop_class()))
    try:
        yield loop
    finally:
        _LOOP.reset(token)
        if _is_inside_a_loop():
            with concurrent.futures.ThreadPoolExecutor(1) as thread:
                thread.submit(loop.close).result()
        else:
            loop.close()


async def _alone(main: Coroutine[Any, Any, T]) -> T:
    _LOOP.set(None)  # A recipe or a callback that calls rehear in its turn cannot use a loop that is running.
    return await main


def _is_inside_a_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False


@cache
def _loop_class() -> Any:
    module, name = ("asyncio", "ProactorEventLoop") if sys.platform == "win32" else ("uvloop", "Loop")
    fastest = getattr(import_module(module), name)

    class WatchedLoop(fastest):  # type: ignore[misc, valid-type]
        """It connects where no audit hook can see it, and its threads would not know whose work they do."""

        def getaddrinfo(self, host: Any, port: Any, **options: Any) -> Any:
            watching.reaching((host, port))
            return super().getaddrinfo(host, port, **options)

        def create_connection(self, protocol_factory: Any, host: Any = None, port: Any = None, **options: Any) -> Any:
            watching.reaching((host, port))
            return super().create_connection(protocol_factory, host, port, **options)

        def run_in_executor(self, executor: Any, function: Any, *arguments: Any) -> Any:
            if isinstance(executor, concurrent.futures.ThreadPoolExecutor | None) and watching.SCOPE.get():
                return super().run_in_executor(executor, contextvars.copy_context().run, function, *arguments)
            return super().run_in_executor(executor, function, *arguments)

    return WatchedLoop


def _run_in_thread(loop: asyncio.Runner, main: Coroutine[Any, Any, T]) -> T:
    started: concurrent.futures.Future[asyncio.Task[T]] = concurrent.futures.Future()

    async def announced() -> T:
        task = asyncio.create_task(_alone(main))
        started.set_result(task)
        return await task

    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        ending = thread.submit(loop.run, announced(), context=contextvars.copy_context())
        try:
            return ending.result()
        except KeyboardInterrupt:
            with contextlib.suppress(RuntimeError):  # The loop has just closed.
                started.result().get_loop().call_soon_threadsafe(started.result().cancel)
            raise


def seal(writer: Writer, info: RunInfo, search: Search | None = None) -> None:
    with concurrent.futures.ThreadPoolExecutor(1) as beside:  # Compression needs no GIL.
        compressing = beside.map(Log.compress, (writer.checkpoint_log, writer.row_log))
        report = build_report(info, writer.rows(skim=True), search)
        list(compressing)
    info.evaluated_at = report.evidence.evaluated_at
    writer.seal(info, report, frozen_policy(info, report))


def frozen_policy(info: RunInfo, report: Report) -> Policy:
    if info.split != "development":
        return info.policy
    promised = report.certification if info.policy.unfrozen == report.certified_policy else None
    labels = promised.labels if promised else []
    stricter = {each.label: each.target_accuracy for each in labels if each.status == "certified"}
    return info.policy.frozen_on(
        SelectedOn(
            run_id=info.run_id,
            source_mode=info.source_mode,
            dataset_fingerprint=info.dataset_fingerprint,
            input_fingerprint=info.input_fingerprint,
            recipe=info.recipe,
            recipe_fingerprint=info.recipe_fingerprint,
            model=info.requested_model,
            model_settings=info.model_settings,
            returned_models=report.models,
            certified_accuracy=promised.target_accuracy if promised else None,
            certified_labels=stricter or UNSET,
            certified_review_rate=(promised and promised.max_review_rate) or UNSET,
            identity=info.identity or UNSET,
            judge=info.judge or UNSET,
            shared_inputs=UNSET if info.format == FIRST_FORMAT else info.shared_inputs,
            match=info.match or UNSET,
            # A log's one column says nothing of where its application puts the label.
            paths=UNSET if info.format == FIRST_FORMAT or info.log or not report.fields else list(report.fields),
        )
    )
