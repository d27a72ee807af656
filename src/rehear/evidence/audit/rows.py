"""Rows against the cases and raw responses beside them, with no recipe code."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import zip_longest
from typing import Any

import msgspec

from rehear.archive.folder import CHECKPOINTS, ROWS
from rehear.archive.records import FIRST_FORMAT, Checkpoint, Row
from rehear.cases.case import THRESHOLD_KEY, Case, Provenance
from rehear.cases.content import Contents
from rehear.cases.fingerprints import Fingerprinter
from rehear.credentials import Redactor
from rehear.jsonio import differences, dumps, loads, preview
from rehear.models.exchange import OUTSIDE, Exchange, Usage
from rehear.models.model import Model
from rehear.models.protocols import wire_for
from rehear.models.wire import Wire
from rehear.relaying.wire import RelayedWire, is_relayed
from rehear.reports.run import Run
from rehear.running.engine import run_blocking
from rehear.running.judging import Judging, judge_wire
from rehear.running.recording import Recording
from rehear.scoring.answer_key import AnswerKey
from rehear.scoring.scorer import Mark
from rehear.scoring.stored import restore_scorer


def first_difference(stored: Any, rebuilt: Any, *, additions_allowed: bool = False) -> str | None:
    """In words. Floats may differ in their last digits, as they do between one maths library and another."""
    if (encoded := dumps(stored)) == (expected := dumps(rebuilt)):
        return None
    for path, was, now in differences(loads(encoded), loads(expected)):
        if isinstance(was, float) and isinstance(now, float) and math.isclose(was, now, rel_tol=1e-12):
            continue
        is_new_key = was is msgspec.UNSET and not path.rpartition(".")[2].isdigit()
        if not (additions_allowed and is_new_key):
            was, now = ("absent" if value is msgspec.UNSET else preview(value) for value in (was, now))
            return f"{path} is {was}, but should be {now}"
    return None


class RowAudit:
    """One pass over a run's cases."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._scorer = restore_scorer(run.info.scorer, any_kind_is_custom=run.info.format == FIRST_FORMAT)
        self.is_rescored = self._scorer is not None
        self._wire = cache(self._wire_for)
        self.is_imported = run.info.model_settings.vendor == "capture"
        """Another tool's capture gives each answer's text, and states its usage beside it."""
        self.doubtful_cases: list[str] = []
        self.copies = Contents.of(self._cases(), self._cases()).families(self._cases())

    def _cases(self) -> Iterator[Case]:
        return (checkpoint.case for checkpoint in self._run.folder.checkpoints(skim=True) if not checkpoint.repeat)

    def faults(self) -> Iterator[tuple[str, str]]:
        info, fingerprinter, provenance = self._run.info, Fingerprinter(), Counter[Provenance]()
        repeats = Counter[int]()
        for checkpoint, row in zip_longest(self._run.checkpoints(), self._run.rows()):
            if checkpoint is None or row is None:
                yield ROWS, f"It has {'more' if row else 'fewer'} rows than {CHECKPOINTS} has cases."
                return
            case = checkpoint.case
            repeats[checkpoint.repeat] += 1
            input_hash = (Fingerprinter() if checkpoint.repeat else fingerprinter).add(case)
            provenance[case.provenance] += not checkpoint.repeat
            if case.split != info.split:
                yield "run.json", f"Its split is {info.split}, but case {case.id!r} is a {case.split} case."
            for exchange in () if self.is_imported else checkpoint.exchanges:
                if difference := first_difference(exchange.usage, self._usage(exchange)):
                    yield CHECKPOINTS, f"The usage of case {case.id!r} is not its response's: {difference}."
            if difference := first_difference(row, self._rescored(checkpoint, row, input_hash)):
                yield ROWS, f"The row of case {case.id!r} does not follow from its case and result: {difference}."
            elif not self._sweep_agrees(checkpoint, row):
                yield ROWS, f"The row of case {case.id!r} has another outcome at the run's own threshold."
            if _overrules_the_model(checkpoint, row):
                self.doubtful_cases.append(case.id)
        stated = (info.dataset_fingerprint, info.input_fingerprint, info.answer_key_fingerprint)
        counted = {Provenance(count.method, count.source): count.cases for count in info.provenance}
        is_whole = len(repeats) == info.repeats and all(repeats[repeat] == info.cases for repeat in range(info.repeats))
        if not is_whole or fingerprinter.result() != stated or counted != provenance:
            yield CHECKPOINTS, "Its cases are not those whose count, fingerprints and provenance run.json gives."

    def _wire_for(self, target: str | None) -> Wire | None:
        """None for a provider whose package is not installed here."""
        model = self._run.info.model_settings if target is None else Model(target)
        return Wire(Model()) if target == OUTSIDE else wire_for(model) if model.has_provider else None

    def _usage(self, exchange: Exchange) -> Usage:
        """What the response says, with the counts that only the run could know."""
        stated, usage = exchange.usage, Usage()
        if exchange.error is None:
            target = exchange.target
            wire = RelayedWire(Model(target)) if target and is_relayed(exchange.request) else self._wire(target)
            usage = (
                wire.inspect(dumps(exchange.request), exchange.response) if wire else msgspec.structs.replace(stated)
            )
        else:
            usage.failed, usage.abandoned = stated.failed, stated.abandoned
        usage.attempts, usage.unknown_attempts, usage.origin = stated.attempts, stated.unknown_attempts, stated.origin
        usage.holds, usage.within, usage.went_outside = stated.holds, stated.within, stated.went_outside
        usage.judging = stated.judging
        return usage

    def _rescored(self, checkpoint: Checkpoint, row: Row, input_hash: str) -> Row:
        case = checkpoint.case
        again = Row.unscored(case, checkpoint.repeat, input_hash, checkpoint.exchanges, checkpoint.duration_ms)
        if row.error is None:
            mark, again.unjudged = self._mark(row, checkpoint)
            again.score(row.result, mark)
        else:
            again.error, again.code = row.error, row.code
        again.unused, again.outcomes, again.unrepeatable = row.unused, row.outcomes, row.unrepeatable
        again.branches, again.on_grid, again.if_ready = row.branches, row.on_grid, row.if_ready
        if self._run.info.format != FIRST_FORMAT:
            again.family = self.copies.get(case.id, case.family)
            used = (exchange for position, exchange in enumerate(checkpoint.exchanges) if position not in row.unused)
            failures = (
                exchange.failure
                for exchange in used
                if not (exchange.usage.abandoned or exchange.usage.judging) and row.error is None
            )
            again.swallowed = sorted(filter(None, failures))
        again.seen = row.seen and self._run.info.look is not None
        again.learnt = any(call.learnt for call in again.calls) or (row.learnt and case.family is not None)
        return again

    def _mark(self, row: Row, checkpoint: Checkpoint) -> tuple[Mark, list[str]]:
        """What only the user's own code could say is taken from the row. A judge's verdicts are read again."""
        case, expected, judge = checkpoint.case, checkpoint.case.expected, self._run.info.judge
        if not isinstance(scorer := self._scorer, AnswerKey):
            stored = Mark(row.ready, row.actual or {}, row.wrong, row.confidence, row.issues, row.metrics)
            return scorer.mark(row.result, expected) if scorer else stored, []
        verdicts = {path: path not in row.wrong for path in expected if scorer.matcher(path).is_function}
        if judge is None:
            return scorer.mark(row.result, expected, verdicts), []
        recording = Recording((case.id, row.repeat), Redactor({}), map(msgspec.structs.replace, checkpoint.exchanges))
        return run_blocking(Judging(judge, judge_wire(judge), scorer, case, recording, None).mark(row.result, verdicts))

    def _sweep_agrees(self, checkpoint: Checkpoint, row: Row) -> bool:
        info = self._run.info
        if info.split != "development" or info.default_min_confidence is None:
            return not row.outcomes
        if not (info.labelled or row.outcomes):  # A sample of a log was never swept.
            return True
        default = checkpoint.case.input.get(THRESHOLD_KEY, info.default_min_confidence)
        return row.agrees_with_sweep(info.policy, default, on_grid=info.format == FIRST_FORMAT)


def _overrules_the_model(checkpoint: Checkpoint, row: Row) -> bool:
    """A recipe may have a rule that does this, so it proves nothing. But it is what a forged result looks like."""
    offered, chosen = set[str](), set[str]()
    for exchange in checkpoint.exchanges:
        answers = exchange.response.get("answers") if isinstance(exchange.response, dict) else None
        for answer in answers.values() if isinstance(answers, dict) else ():
            match answer:
                case {"choice": str(choice), "probabilities": dict(options)}:
                    offered.update(options)
                    chosen.add(choice)
    return any(value in offered - chosen for value in (row.actual or {}).values() if isinstance(value, str))
