"""From the strategies' archives to one report. No recipe code runs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from msgspec.structs import replace

from rehear.archive.records import Row
from rehear.errors import RehearError
from rehear.jsonio import same
from rehear.models.exchange import OUTSIDE, Exchange
from rehear.models.prices import Prices
from rehear.phrasing import plural
from rehear.reports.columns import CaseArrays
from rehear.reports.numbers import rate, rounded, rounded_interval
from rehear.reports.pairing import Pairing, Trials
from rehear.reports.run import Run
from rehear.reports.spending import Cost, Spending, with_calls
from rehear.reports.wording import cautions
from rehear.workflows.report import (
    ChangedDecision,
    Decision,
    Ending,
    SharedBasis,
    Shift,
    Step,
    StrategiesReport,
    StrategyFigures,
    TokensUsed,
)

_Outcome = tuple[dict[str, Any], Decision]
"""What was expected, and what was decided."""


def build_report(runs: Mapping[str, Run]) -> StrategiesReport:
    first = next(iter(runs.values())).info
    if len({(run.info.split, run.info.dataset_fingerprint) for run in runs.values()}) > 1:
        raise RehearError("The strategies did not get the same cases: the case file changed while they ran.")
    pairing, trials = Pairing(first.cases), {}
    strategies: dict[str, StrategyFigures] = {}
    groups: defaultdict[str, dict[str, StrategyFigures]] = defaultdict(dict)
    for name, run in runs.items():
        whole, by_group = _Sums(run.info.all_prices), defaultdict[str, _Sums](partial(_Sums, run.info.all_prices))
        trials[name] = pairing.add(_decisions(run, whole, by_group))
        strategies[name] = whole.figures()
        for group, sums in by_group.items():
            groups[group][name] = sums.figures()
    return StrategiesReport(
        evidence=SharedBasis(
            mode=first.mode,
            source_mode=first.source_mode,
            split=first.split,
            evaluated_at=min(run.info.evaluated_at for run in runs.values()),
            dataset_fingerprint=first.dataset_fingerprint,
            min_confidence={name: run.info.min_confidence for name, run in runs.items()},
        ),
        cases=first.cases,
        strategies=strategies,
        groups=dict(sorted(groups.items())),
        steps=[_step(pairing, trials, before, after) for before, after in pairwise(runs)],
        limitations=_limitations(runs),
        passed=all(run.report.passed and not strategies[name].failed for name, run in runs.items()),
    )


def _decisions(run: Run, whole: "_Sums", by_group: Mapping[str, "_Sums"]) -> Iterator[tuple[Row, _Outcome]]:
    """Each row as a strategy is judged, with only the calls that it made under this policy. The sums take it in."""
    for checkpoint, row in zip(run.checkpoints(), run.rows(), strict=True):
        if row.repeat:
            continue
        made = [at for at, call in enumerate(row.calls) if at not in row.unused and not call.abandoned]
        calls = [checkpoint.exchanges[at] for at in made]
        error = row.error if row.error is not None else next(filter(None, (call.failure for call in calls)), None)
        ending = _ending(row, error)
        judged = replace(
            with_calls(row, checkpoint, made),
            correct=ending.startswith("correct"),
            error=error if ending == "failed" else None,
        )
        whole.add(judged, calls)
        if (group := row.metadata.get("group")) is not None:
            by_group[str(group)].add(judged, calls)
        yield judged, (row.expected, Decision(ending, row.actual, error))


def _must_review(row: Row) -> bool:
    """A case says so in `metadata.mustReview`, or else by expecting no answer at all."""
    return bool(row.metadata.get("mustReview", all(value is None for value in row.expected.values())))


def _ending(row: Row, error: str | None) -> Ending:
    if row.ready:
        return "correct-ready" if row.correct and not _must_review(row) else "wrong-ready"
    if error is not None:
        return "failed"
    return "correct-review" if _must_review(row) else "review"


class _Sums:
    def __init__(self, prices: Prices) -> None:
        self._columns = CaseArrays()
        self._spending = Spending(prices)
        self._counts: Counter[str] = Counter()

    def add(self, row: Row, calls: Sequence[Exchange]) -> None:
        self._columns.add(row)
        self._spending.add(row)
        fallbacks = [call for call in calls if call.target not in (None, OUTSIDE)]
        self._counts.update(
            required_review_cases=_must_review(row),
            inappropriate_routing=_must_review(row) and row.ready,
            failed_calls=sum(call.failure is not None for call in calls),
            fallback_calls=len(fallbacks),
            fallback_failures=sum(call.failure is not None for call in fallbacks),
        )

    def figures(self) -> StrategyFigures:
        group, usage = self._columns.group(), self._spending.usage()
        cost = self._spending.cost() if usage.requests else Cost({"estimated": 0.0})
        tokens_known = not (usage.unknown_responses or usage.failed_requests)
        counts: dict[str, Any] = {name: int(count) for name, count in self._counts.items()}
        wrong = group.ready - group.ready_correct
        return StrategyFigures(
            **group.figures(),
            **counts,
            review=group.cases - group.ready - group.failed,
            correct_ready=group.ready_correct,
            wrong_ready=wrong,
            correct_review=group.correct - group.ready_correct,
            wrong=wrong,
            unresolved=group.cases - group.correct - wrong,
            coverage=rate(group.ready, group.cases),
            calls=usage.requests,
            latency_ms=self._spending.latency(),
            usage=TokensUsed(usage.input_tokens, usage.output_tokens) if tokens_known else None,
            cost=cost.known["estimated"] if cost.known else None,
            cost_unknown=cost.unknown_because,
            models=usage.models,
        )


def _step(pairing: Pairing, trials: Mapping[str, Trials], before: str, after: str) -> Step:
    def shift(was: Any, now: Any) -> Shift:
        found = pairing.change_in_share(was, now)
        return Shift(rounded(found.estimate, 6), rounded_interval((found.low, found.high)))

    first, second = trials[before], trials[after]
    was_wrong, newly_failed = first.ready > first.ready_correct, second.failed > first.failed
    return Step(
        before=before,
        after=after,
        correct=shift(first.correct, second.correct),
        wrong=shift(was_wrong, (second.ready > second.ready_correct) | (was_wrong & newly_failed)),
        newly_failed=int(newly_failed.sum()),
        changed=[
            ChangedDecision(case_id, expected, was, now)
            for case_id, (expected, was), (_, now) in pairing.changes(first, second, _Outcome)
            if was.ending != now.ending or (was.ending == "wrong-ready" and not same(was.actual, now.actual))
        ],
    )


def _limitations(runs: Mapping[str, Run]) -> list[str]:
    found = {name: cautions(run.report) for name, run in runs.items()}
    first = next(iter(runs.values())).report
    common = [caution for caution in cautions(first) if all(caution in others for others in found.values())]
    # Each later strategy finds the cases seen by its own companions, which were frozen at the same time.
    if first.held_out and first.held_out.seen_cases:
        common.append(
            f"{plural(first.held_out.seen_cases, 'held-out case')} had been evaluated before this comparison, "
            "so this is not fresh evidence."
        )
    return common + [f"{name}: {caution}" for name, own in found.items() for caution in own if caution not in common]
