"""A live evaluation, from a new folder or from where an earlier process stopped."""

import asyncio
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

from rehear.archive import looks
from rehear.archive.records import FORMAT, BudgetLimit, CaseKey, Checkpoint, Manifest, RunInfo
from rehear.archive.writer import Progress, Writer, refuse_existing, temporary_folder
from rehear.cases.selection import Selected
from rehear.errors import Stopped
from rehear.models.connection import StopSignal
from rehear.models.exchange import Exchange
from rehear.phrasing import plural, some
from rehear.project import project_root, runs_folder
from rehear.reports.run import Run
from rehear.running.budget import Budget
from rehear.running.engine import (
    INTERRUPTED,
    Executor,
    executor_for,
    on_one_loop,
    run_blocking,
    seal,
    work_through,
)
from rehear.running.failing import Failing, ask_again, was_failing
from rehear.running.plan import Plan, changes_between
from rehear.running.recheck import departure_from
from rehear.running.recording import Recording
from rehear.running.settings import Settings, taking
from rehear.running.sources import Connections, Live, Reusable, Reuse
from rehear.running.unrecorded import BypassedContext

_LOG = logging.getLogger("rehear")


@taking(Settings)
@on_one_loop()
def evaluate(settings: Settings) -> Run:
    """Evaluate one split of the cases, and archive every request and response.

    Raises `RehearError` before any call if anything is wrong with the input, and `Stopped` if a limit or a fault
    ends the run early; the same call with `resume=True` then continues it. A case that fails raises nothing: it is
    counted in `run.report.failed`.

    With a list as `model`, it gives a list of runs, each in a folder under `out`, within one budget and one limit.
    """
    if settings.out is not None and not settings.resume:
        refuse_existing(Path(settings.out), resumable=True)
    with Plan(settings) as plan:
        model = plan.open(plan.wire)
        if plan.runner.judge_wire:  # A key that is missing must show before anything is spent.
            run_blocking(plan.open(plan.runner.judge_wire).close())
        reusable = plan.reusable(ask_again=True)
        if plan.runner.sweeps:  # scipy is slow to load, and a local model is loading its weights just now.
            import_module("rehear.stats.certificate")
        info = plan.describe(model.ready().endpoint)
        out, holder = _destination(plan, info)
        with (
            executor_for(settings, plan.runner) as executor,
            Writer(out, plan.redactor, resume=settings.resume) as writer,
        ):
            earlier = writer.earlier()
            if earlier and earlier.status == "complete":
                plan.continued(writer, info)
            else:
                connections = Connections(plan, executor.host(model) if plan.model_computes else model)
                info, progress = _picked_up(plan, writer, info) if earlier else (info, Progress(set(), {}))
                _Evaluation(plan, executor, writer, info, progress, reusable).run(
                    connections, _budget(settings, earlier)
                )
    return Run(writer.path, recipe=plan.recipe, holder=holder)


def _destination(plan: Plan, info: RunInfo) -> tuple[Path, Any]:
    if plan.settings.out is not None:
        return Path(plan.settings.out), None
    if plan.mode == "fixture":
        return temporary_folder()
    return runs_folder() / info.run_id, None


def _budget(settings: Settings, earlier: Manifest | None) -> BudgetLimit | None:
    kept = earlier.budget if earlier else None
    if settings.budget is None:
        return kept
    ledger = settings.budget_ledger or (kept.ledger if kept else None)
    return BudgetLimit(settings.budget, os.fspath(Path(ledger).resolve()) if ledger else None)


def _picked_up(plan: Plan, writer: Writer, asked: RunInfo) -> tuple[RunInfo, Progress]:
    earlier, all_failed, is_black_box = writer.info(), was_failing(writer.manifest()), bool(plan.subject.black_box)
    if changes_between(earlier, asked, plan.subject) and (
        (all_failed and is_black_box and not earlier.relays) or not writer.has_answers()
    ):
        writer.start_over()  # Nothing was answered, so the setting that stopped the run may simply be put right.
        return asked, Progress(set(), {})
    info = plan.continued(writer, asked)
    # The cases of an earlier format are judged again, from their responses, so that all rows follow one set of rules.
    progress = writer.recover(keep_rows=earlier.format == FORMAT and not all_failed)
    for exchanges in progress.unfinished.values() if all_failed else ():
        ask_again(exchanges, of_black_box=is_black_box)
    if progress.damaged_lines:
        _LOG.warning(
            "%s had %s. What was lost is asked again.", writer.path, plural(progress.damaged_lines, "damaged line")
        )
    return info, progress._replace(is_second_try=all_failed)


class _Evaluation:
    def __init__(
        self,
        plan: Plan,
        executor: Executor,
        writer: Writer,
        info: RunInfo,
        progress: Progress,
        reusable: list[Reusable],
    ) -> None:
        self._plan = plan
        self._executor = executor
        self._writer = writer
        self._info = info
        self._pricing = plan.pricing(info.all_prices)
        self._progress = progress
        self._reusable = reusable
        self._families = plan.selection.families
        self._watch = plan.subject.code.watch
        self._looks = None
        if info.split == "held-out" and plan.mode == "live":
            self._looks = looks.Looks(
                Path(plan.settings.looks or project_root() / looks.DEFAULT_NAME),
                info,
                plan.selection.cases,
                shared=plan.selection.contents.shared,
                same_application=[run.folder.info().recording.run_id for run in reusable],
            )
            info.look = info.look or self._looks.number
        self._done = len(progress.done)
        self._total = info.cases * info.repeats
        self._stop = StopSignal()
        self._failing = Failing(is_watching=not progress.done and not progress.is_second_try)
        self._stopped_by: str | None = None
        self._bypass: BypassedContext | None = None

    def run(self, connections: Connections, budget: BudgetLimit | None) -> None:
        writer = self._writer
        try:
            self._work_within(connections, budget)
            if self._done == self._total and not self._failing.is_unreadable:
                self._info.unrepeatable = self._info.unrepeatable or self._unrepeatable()
                self._info.identity = self._plan.subject.code.identity()
                seal(writer, self._info)
                return
            reason = self._stop.reason or self._stopped_by or self._failing.reason or "A case did not finish."
        except KeyboardInterrupt:
            writer.stop(INTERRUPTED)
            raise
        except OSError as error:
            reason = f"Cannot write {error.filename or writer.path}: {error.strerror}."
        if self._bypass:
            if not any(made.usage.attempts for _, made in writer.exchanges()):
                writer.discard()
                raise self._bypass
            reason = f"{self._bypass.message} Then start a new run with --reuse {writer.path}."
        writer.stop(reason)
        raise Stopped(f"Stopped after {self._done:,} of {self._total:,} cases. {reason}", writer.path)

    def _work_within(self, connections: Connections, spending: BudgetLimit | None) -> None:
        plan, info, settings = self._plan, self._info, self._plan.settings
        with ExitStack() as resources:
            budget = None
            if spending:
                plan.require_price(self._pricing)
                ledger = Path(spending.ledger or self._writer.budget_ledger)
                budget = Budget(ledger, spending.dollars, self._pricing, plan.timeout_for, self._stop)
                resources.callback(budget.close)
            reuse = resources.enter_context(closing(Reuse(self._reusable))) if self._reusable else None
            live = Live(
                connections,
                self._stop,
                settings.max_requests,
                budget,
                reuse,
                settings.source,
                self._journal,
                settings.sent,
            )
            self._writer.begin(info, spending)
            try:
                run_blocking(self._work(live), plan.runner)
            finally:
                info.unrepeatable = info.unrepeatable or connections.own.transport.doubt or self._edits()
                info.identity = plan.subject.code.identity()
            info.budget = budget.use() if budget else None

    def _edits(self) -> str | None:
        edited = self._plan.subject.code.edited()
        return f"{some(edited, 3)} changed while the run was under way." if edited else None

    def _unrepeatable(self) -> str | None:
        """Each case was run again at once. Some state, such as a counter or the hour, shows only by the end."""
        departure = departure_from(self._writer, self._plan)
        return f"By the end of the run, {departure}." if departure else None

    async def _work(self, live: Live) -> None:
        failing, jobs = self._failing, self._jobs_left()
        workers = max(self._plan.settings.concurrency, live.connections.own.transport.batch_width, self._executor.width)
        work = partial(work_through, work=partial(self._evaluate_case, live), workers=min(workers, self._total))
        try:
            async with self._executor:
                # Failures come back sooner than answers, so the cases under way get to finish before they count.
                await work(failing.until_noticed(jobs), stop=self._stop)
                later = islice(self._jobs_left(), self._done, None)
                if probes := failing.probes(later, self._total - self._done):
                    await work(iter(probes), stop=self._stop)
                    self._progress.done.update((selected.case.id, repeat) for selected, repeat in probes)
                if not failing.reason:
                    await work(jobs, stop=self._stop)
        finally:
            await live.connections.close()

    def _jobs_left(self) -> Iterator[tuple[Selected, int]]:
        done = self._progress.done
        return (job for job in self._plan.jobs() if not self._stopped_by and (job[0].case.id, job[1]) not in done)

    async def _evaluate_case(self, live: Live, job: tuple[Selected, int]) -> None:
        (case, input_hash), repeat = job
        key = (case.id, repeat)
        recording = Recording(key, self._plan.redactor, self._progress.unfinished.pop(key, ()))
        try:
            row = await self._executor.judge(case, input_hash, recording, live)
        except Stopped as error:
            self._stopped_by = self._stopped_by or error.message
            return
        except BypassedContext as error:
            self._bypass, self._stopped_by = self._bypass or error, error.message
            self._stop.set(error.message)
            return
        if self._families:
            row.family = self._families.get(case.id, case.family)
        is_related = case.family is not None and live.connections.learnt_from(case.family)
        row.learnt = is_related or any(call.learnt for call in row.calls)
        if self._looks:
            self._looks.record()
            row.seen = self._looks.was_seen(input_hash)
        if self._watch.has_news:
            self._note_identity()
        if self._pricing.note(recording.exchanges, self._info.endpoint):
            self._writer.update()
        archived = self._plan.selection.to_encode(case)
        self._writer.add_checkpoint(Checkpoint(archived, recording.exchanges, row.duration_ms, repeat))
        self._writer.add_row(row)
        self._failing.add(row)
        await asyncio.sleep(0)  # Cases that were answered together share one write, before any sends its next request.
        self._writer.flush()
        self._done += 1
        if self._plan.settings.on_spend:
            for cost in self._pricing.prices.new_costs(row.calls):
                self._plan.settings.on_spend(cost)
        if self._plan.settings.progress:
            self._plan.settings.progress(self._done, self._total)

    def _journal(self, key: CaseKey, exchange: Exchange) -> None:
        if self._watch.has_news:
            self._note_identity()
        if exchange.usage.within and not self._info.relays:
            self._info.relays = True
            self._writer.update()
        self._writer.add_unfinished(key, exchange)

    def _note_identity(self) -> None:
        """What an answer rests on is stored before the answer, so that a run which is killed still knows it."""
        self._watch.has_news = False
        if (identity := self._plan.subject.code.identity()) != self._info.identity:
            self._info.identity = identity
            self._writer.update()
