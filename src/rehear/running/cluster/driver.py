"""The executor that hands cases to Ray workers, and replaces those that die."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from rehear.archive.records import CaseKey, Row
from rehear.cases.case import Case
from rehear.errors import RehearError, Stopped
from rehear.models.exchange import Exchange
from rehear.models.faults import Fault, Remedy
from rehear.models.model import Model
from rehear.models.protocols import wire_beside
from rehear.models.transport import Delivery, Transport
from rehear.recipes.watching import Watch
from rehear.running.case_runner import CaseRunner
from rehear.running.cluster.instance import RaySession
from rehear.running.cluster.link import Broken, Link
from rehear.running.cluster.shipping import pack
from rehear.running.cluster.worker import JUDGE, Assignment, Worker
from rehear.running.engine import Executor
from rehear.running.recording import Callee, Recording, Source

T = TypeVar("T")

_CASES_PER_WORKER = 16
_TRIES = 3
_WAIT_FOR_WORKER_SECONDS = 120


@dataclass
class _Lent:
    """A case that is on a worker."""

    recording: Recording
    source: Source | None
    link: Link
    answering: set[Any] = field(default_factory=set)


class RayExecutor(Executor):
    def __init__(self, runner: CaseRunner, session: RaySession, workers: int | None) -> None:
        super().__init__(runner)
        self._ray = session.ray
        self._workers = workers or max(1, int(self._ray.cluster_resources().get("CPU", 1)))
        self.width = self._workers * _CASES_PER_WORKER
        # A URL or a command stays here: it may hold a credential, and needs no worker's CPU.
        subject = runner.subject
        code = (subject.black_box and subject.black_box.function) or subject.recipe
        rules = runner.rules._replace(judge=runner.rules.judge and runner.rules.judge.public())
        self._assignment = Assignment(pack(code), runner.wire.model.public(), rules, str(Path.cwd()), session.home)
        self._lent: dict[CaseKey, _Lent] = {}
        self._links: list[Link] = []
        self._changed = asyncio.Event()
        self._refusal: str | None = None
        self._keepers: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> None:
        self._keepers = [asyncio.create_task(self._keep_a_worker()) for _ in range(self._workers)]

    async def __aexit__(self, *exception: object) -> None:
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*self._keepers, return_exceptions=True)

    def host(self, transport: Transport) -> Transport:
        return _Hosted(self, transport, max(transport.batch_width * self._workers, self.width))

    async def judge(self, case: Case, input_hash: str, recording: Recording, source: Source | None) -> Row:
        async def on(link: Link) -> Row:
            lent = self._lent[recording.case] = _Lent(recording, source, link)
            try:
                judged: tuple[Row, list[Exchange]] = await link.call(
                    "judge", case, input_hash, recording.case[1], recording.exchanges, source is not None
                )
            except Broken:
                # Whatever is being fetched for this case is paid for, and the next worker gets it with the recording.
                await asyncio.gather(*lent.answering)
                raise
            finally:
                del self._lent[recording.case]
            recording.exchanges = judged[1]
            return judged[0]

        return await self.on_any_worker(on)

    async def on_any_worker(self, work: Callable[[Link], Awaitable[T]]) -> T:
        for _ in range(_TRIES):
            with contextlib.suppress(Broken):
                return await work(await self._least_busy())
        raise Stopped(f"{_TRIES} Ray workers died on the same work.")

    async def answer(self, case: CaseKey, who: Model | int | None, request: bytes, exchange: Exchange) -> Exchange:
        """Serve a worker's request from the run's own source, under its limits."""
        lent = self._lent[case]
        assert lent.source
        lent.answering.add(asyncio.current_task())

        async def perform() -> Any:
            return await lent.link.call("perform", who)

        own = self.runner.wire
        callee: Callee = own if who is None else wire_beside(own, who) if isinstance(who, Model) else perform
        if (judge := self.runner.judge_wire) and who == JUDGE:
            callee = judge
        await lent.source.answer(case, callee, request, exchange)
        if callee is perform and exchange.error and lent.link.is_broken:
            exchange.abandon(exchange.error)
        lent.recording.exchanges.append(exchange)
        lent.source.keep(case, exchange)
        return exchange

    async def saw(self, watch: Watch) -> None:
        """Take in what the code has read on a worker."""
        self.runner.subject.code.watch.absorb(watch)

    async def _least_busy(self) -> Link:
        try:
            async with asyncio.timeout(_WAIT_FOR_WORKER_SECONDS):
                while not self._links and self._refusal is None:
                    self._changed.clear()
                    await self._changed.wait()
        except TimeoutError:
            raise Stopped(f"No Ray worker came up within {_WAIT_FOR_WORKER_SECONDS} s.") from None
        if self._refusal is not None:
            raise Stopped(self._refusal)
        return min(self._links, key=lambda link: link.load)

    async def _keep_a_worker(self) -> None:
        spawn = self._ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(Worker).remote
        while self._refusal is None:
            actor, link = spawn(), Link(self)
            try:
                async with asyncio.TaskGroup() as pumps:
                    pumps.create_task(_send_all(link, actor))
                    pumps.create_task(_receive_all(link, actor))
                    await link.call("prepare", self._assignment)
                    self._links.append(link)
                    self._changed.set()
            except* self._ray.exceptions.RayActorError:
                pass
            except* Exception as errors:
                cause = errors.exceptions[0]
                self._refusal = (
                    f"A Ray worker cannot run this recipe: {cause if isinstance(cause, RehearError) else repr(cause)}"
                )
                self._changed.set()
            finally:
                self._links = [other for other in self._links if other is not link]
                link.break_off()
                self._ray.kill(actor)


async def _send_all(link: Link, actor: Any) -> None:
    while True:
        await actor.deliver.remote(await link.outgoing())


async def _receive_all(link: Link, actor: Any) -> None:
    while True:
        link.incoming(await actor.collect.remote())


class _Hosted(Transport):
    """A model that computes on the workers."""

    def __init__(self, executor: RayExecutor, original: Transport, batch_width: int) -> None:
        self._executor = executor
        self.endpoint, self.is_free = original.endpoint, original.is_free
        self.batch_width = batch_width
        self._original = original

    def learnt_from(self, family: str) -> bool:
        return self._original.learnt_from(family)

    async def send(self, request: bytes) -> Delivery:
        try:
            delivery: Delivery = await self._executor.on_any_worker(lambda link: link.call("compute", request))
        except RehearError as error:
            raise Fault(str(error), Remedy.STOP, billable=False) from None
        return delivery
