"""What became of each case under one strategy, and the sums of that."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from rehear.archive.records import Row
from rehear.models.exchange import OUTSIDE, Exchange
from rehear.models.prices import Price
from rehear.reports.columns import Columns
from rehear.reports.numbers import rate, rounded
from rehear.reports.run import Run
from rehear.reports.spending import Cost, Spending
from rehear.workflows.report import Decision, Ending, Summary, Tokens


class Handled(NamedTuple):
    row: Row
    """With only the calls that were made under this policy, and their time."""
    calls: list[Exchange]
    decision: Decision


def handled_cases(run: Run) -> Iterator[Handled]:
    for checkpoint, row in zip(run.checkpoints(), run.rows(), strict=True):
        if row.repeat:
            continue
        calls = [
            call for at, call in enumerate(checkpoint.exchanges) if at not in row.unused and not call.usage.abandoned
        ]
        spared_ms = sum(checkpoint.exchanges[at].duration_ms for at in row.unused)
        duration_ms = max(row.duration_ms - spared_ms, 0.0, *(call.duration_ms for call in calls))
        error = row.error if row.error is not None else next(filter(None, (call.failure for call in calls)), None)
        right = row.correct and not must_review(row)
        row = msgspec.structs.replace(
            row, correct=right, unused=[], calls=[call.usage for call in calls], duration_ms=rounded(duration_ms, 2)
        )
        yield Handled(row, calls, Decision(_ending(row, error), row.actual, error))


def must_review(row: Row) -> bool:
    """A case says so in `metadata.mustReview`, or else by expecting no answer at all."""
    return bool(row.metadata.get("mustReview", all(value is None for value in row.expected.values())))


def _ending(row: Row, error: str | None) -> Ending:
    if row.ready:
        return "correct-ready" if row.correct else "wrong-ready"
    if error is not None:
        return "failed"
    return "correct-review" if must_review(row) else "review"


class Tally:
    def __init__(self) -> None:
        self._endings: Counter[Ending] = Counter()
        self._columns = Columns()
        self._spending = Spending()
        self._must_review = self._let_through = 0
        self._failed_calls = self._fallback_calls = self._fallback_failures = 0

    def add(self, case: Handled) -> None:
        self._endings[case.decision.ending] += 1
        self._columns.add(case.row)
        self._spending.add(case.row)
        if must_review(case.row):
            self._must_review += 1
            self._let_through += case.row.ready
        for call in case.calls:
            failed, is_fallback = call.failure is not None, call.target not in (None, OUTSIDE)
            self._failed_calls += failed
            self._fallback_calls += is_fallback
            self._fallback_failures += failed and is_fallback

    def summary(self, prices: Sequence[Price]) -> Summary:
        endings, group, usage = self._endings, self._columns.group(), self._spending.usage()
        cost = self._spending.cost(prices) if usage.requests else Cost({"estimated": 0.0})
        tokens_known = not (usage.unknown_responses or usage.failed_requests)
        return Summary(
            cases=group.cases,
            ready=group.ready,
            review=endings["review"] + endings["correct-review"],
            failed=endings["failed"],
            correct_ready=endings["correct-ready"],
            wrong_ready=endings["wrong-ready"],
            correct_review=endings["correct-review"],
            correct=endings["correct-ready"] + endings["correct-review"],
            wrong=endings["wrong-ready"],
            unresolved=endings["review"] + endings["failed"],
            coverage=rate(group.ready, group.cases),
            ready_accuracy=group.ready_accuracy,
            ready_accuracy_interval95=group.ready_accuracy_interval95,
            required_review_cases=self._must_review,
            inappropriate_routing=self._let_through,
            calls=usage.requests,
            failed_calls=self._failed_calls,
            fallback_calls=self._fallback_calls,
            fallback_failures=self._fallback_failures,
            latency_ms=self._spending.latency(),
            usage=Tokens(usage.input_tokens, usage.output_tokens) if tokens_known else None,
            cost=cost.known["estimated"] if cost.known else None,
            cost_unknown=cost.unknown_because,
            models=usage.models,
        )
