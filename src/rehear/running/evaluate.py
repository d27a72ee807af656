"""A live evaluation, from a new folder or from where an earlier process stopped."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, cast

import msgspec

from rehear.archive import looks
from rehear.archive.folder import Folder
from rehear.archive.records import BudgetUse, Checkpoint, Manifest, RunInfo, Spending
from rehear.archive.writer import Progress, Writer, refuse_existing
from rehear.cases.case import Case
from rehear.cases.selection import Selected
from rehear.errors import Stopped
from rehear.garbage import collected_rarely
from rehear.models.prices import new_costs
from rehear.project import project_root, runs_folder
from rehear.reports.run import Run
from rehear.running import resuming
from rehear.running.budget import Budget, price_for_budget
from rehear.running.engine import INTERRUPTED, run_blocking, work_through
from rehear.running.executor import Executor
from rehear.running.live import Live
from rehear.running.placement import executor_for
from rehear.running.plan import Plan
from rehear.running.reuse import Reuse
from rehear.running.sealing import seal, temporary_folder
from rehear.running.settings import Settings, taking
from rehear.running.tape import Tape


@taking(Settings)
@collected_rarely()
def evaluate(settings: Settings) -> Run:
    """Evaluate one split of the cases, and archive every request and response.

    Raises `RehearError` before any call if anything is wrong with the input, and `Stopped` if a limit or a fault
    ends the run early; the same call with `resume=True` then continues it. A case that fails raises nothing: it is
    counted in `run.report.failed`.
    """
    if settings.out is not None and not settings.resume:
        refuse_existing(Path(settings.out), resumable=True)
    with Plan(settings) as plan, ExitStack() as resources:
        live = Live(plan.connect(), max_requests=settings.max_requests, imported=settings.imported)
        if (folders := plan.reused_folders()) or settings.share:
            live.reuse = resources.enter_context(closing(Reuse(folders, plan.mode, map(Folder, settings.share))))
        if plan.trial.sweeps:  # scipy is slow to load, and a local model is loading its weights just now.
            import_module("rehear.stats.certificate")
        live.connections.own.transport.wait_until_ready()
        info = plan.describe(live.connections.own.transport.endpoint)
        executor = resources.enter_context(executor_for(settings, plan.trial, plan.subject, settings.timeout))
        live.connections.host_on(executor)
        out, holder = _destination(plan, info)
        with Writer(out, plan.redactor, resume=settings.resume) as writer:
            earlier = writer.earlier()
            if earlier and earlier.status == "complete":
                resuming.continued(writer.info(), info, out)
            else:
                _Evaluation(plan, executor, live, writer, info, earlier).run()
    return Run(writer.path, recipe=plan.recipe, holder=holder)


def _destination(plan: Plan, info: RunInfo) -> tuple[Path, Any]:
    if plan.settings.out is not None:
        return Path(plan.settings.out), None
    if plan.mode == "fixture":
        return temporary_folder()
    return runs_folder() / info.run_id, None


class _Evaluation:
    def __init__(
        self, plan: Plan, executor: Executor, live: Live, writer: Writer, info: RunInfo, earlier: Manifest | None
    ) -> None:
        self._plan = plan
        self._executor = executor
        self._live = live
        self._writer = writer
        self._progress = writer.recover() if earlier else Progress(set(), {})
        if earlier and earlier.run:
            if self._progress.is_empty and resuming.changes_between(earlier.run, info):
                # Nothing was answered, so the setting that stopped the run may simply be put right.
                writer.journal.truncate(0)
                self._progress.unfinished.clear()
            else:
                info = resuming.continued(earlier.run, info, writer.path)
        self._info = info
        self._budget = earlier.budget if earlier else None
        if (dollars := plan.settings.budget) is not None:
            ledger = plan.settings.budget_ledger or (self._budget.ledger if self._budget else None)
            self._budget = Spending(dollars, os.fspath(Path(ledger).resolve()) if ledger else None)
        self._looks = None
        if info.split == "held-out" and plan.mode == "live":
            ledger = plan.settings.looks or project_root() / looks.DEFAULT_NAME
            self._looks = looks.Looks(Path(ledger), info, (selected.input_hash for selected in plan.selection))
            info.look = info.look or self._looks.number
        self._done = len(self._progress.done)
        self._total = info.cases * info.repeats
        self._stopped_by: str | None = None
        live.journal = writer.add_unfinished

    def run(self) -> None:
        writer, live = self._writer, self._live
        try:
            with self._purse():
                writer.begin(self._info, self._budget)
                run_blocking(self._work())
            if self._done == self._total:
                seal(writer, self._info)
                return
            reason = live.halt.reason or self._stopped_by or "A case did not finish."
        except KeyboardInterrupt:
            writer.stop(INTERRUPTED)
            raise
        except OSError as error:
            reason = f"Cannot write {error.filename or writer.path}: {error.strerror}."
        writer.stop(reason)
        raise Stopped(f"Stopped after {self._done:,} of {self._total:,} cases. {reason}", writer.path)

    @contextmanager
    def _purse(self) -> Iterator[None]:
        if not self._budget:
            yield
            return
        dollars, prices = self._budget.dollars, self._info.prices
        price_for_budget(self._plan.wire.model, prices)
        ledger = Path(self._budget.ledger or self._writer.budget_ledger)
        with closing(Budget(ledger, dollars, prices, self._plan.settings.timeout, self._live.halt)) as budget:
            self._live.purse = budget
            yield
            self._info.budget = BudgetUse(dollars, budget.committed())

    async def _work(self) -> None:
        connections, done = self._live.connections, self._progress.done
        jobs = (job for job in self._plan.jobs() if not self._stopped_by and (job[0].case.id, job[1]) not in done)
        workers = max(self._plan.settings.concurrency, connections.own.transport.batch_width, self._executor.width)
        try:
            async with self._executor:
                await work_through(jobs, self._evaluate_case, min(workers, self._total), self._live.halt)
        finally:
            await connections.close()

    async def _evaluate_case(self, job: tuple[Selected, int]) -> None:
        (case, encoded, input_hash), repeat = job
        key = (case.id, repeat)
        tape = Tape(key, self._plan.redactor, self._progress.unfinished.pop(key, ()))
        try:
            row = await self._executor.judge(case, input_hash, tape, self._live)
        except Stopped as error:
            self._stopped_by = self._stopped_by or str(error)
            return
        if self._looks:
            self._looks.record()
            row.seen = self._looks.was_seen(input_hash)
        as_validated = cast("Case", msgspec.Raw(encoded))
        self._writer.add_checkpoint(Checkpoint(as_validated, tape.exchanges, row.duration_ms, repeat))
        self._writer.add_row(row)
        await asyncio.sleep(0)  # Cases that were answered together share one write, before any sends its next request.
        self._writer.flush()
        self._done += 1
        if self._plan.settings.on_spend:
            for cost in new_costs(row.calls, self._info.prices):
                self._plan.settings.on_spend(cost)
        if self._plan.settings.progress:
            self._plan.settings.progress(self._done, self._total)
