"""Comparing two runs case by case."""

from array import array
from collections.abc import Sequence
from typing import Any, get_args

import numpy as np

from rehear import stats
from rehear.cases.differences import explain_differences
from rehear.errors import RehearError
from rehear.jsonio import canonical, differences, loads, preview, same
from rehear.reports.columns import CORRECT, FAILED, READY, Families, Numbering, flags_of
from rehear.reports.comparison import CaseOutcome, Change, Comparison, Delta, Metric, PairedTest, Side, Tests
from rehear.reports.contract import codes_of, has_contract
from rehear.reports.numbers import rate, rounded, rounded_interval
from rehear.reports.report import Report
from rehear.reports.run import Run, RunSource, read_run

_METRICS: tuple[Metric, ...] = get_args(Metric)
_SIGNIFICANCE = 0.05


def compare(
    baseline: RunSource, candidate: RunSource, *, margin: float | None = None, on: Sequence[Metric] | None = None
) -> Comparison:
    """Tell a change from noise, with paired tests that treat the family as the unit.

    With a `margin`, `passed` says whether every rate, or each named in `on`, is shown to be no worse by more.
    """
    if margin is not None and not 0 <= margin < 1:
        raise RehearError(f"--margin is a share from 0 to below 1, as in 0.02 for two points, not {margin!r}.")
    on = on or _METRICS
    if not set(on) <= set(_METRICS):
        raise RehearError(f"--on takes one or more of {', '.join(_METRICS)}.")
    before, after = read_run(baseline), read_run(candidate)
    _require_same_cases(before, after)
    if has_contract(before.info) and "accuracy" not in on:
        raise RehearError("A list contract has only a pass rate, so --on can only be accuracy.")
    pairing = _Pairing()
    tests = _paired_tests(pairing.counts(before), pairing.counts(after), margin, on)
    return Comparison(
        recipe=before.info.recipe,
        cases=before.info.cases,
        split=before.info.split,
        differences=_conditions_that_differ(before, after),
        delta=_delta(before.report, after.report),
        tests=Tests(*tests),
        margin=margin,
        passed=all(test.no_worse is not False for test in tests),
        changed=pairing.changes(),
        baseline=_side(before),
        candidate=_side(after),
    )


def _require_same_cases(before: Run, after: Run) -> None:
    first, second = before.info, after.info
    for what, name in (("recipes", "recipe"), ("splits", "split"), ("scoring revisions", "scoring_revision")):
        if getattr(first, name) != getattr(second, name):
            raise RehearError(
                f"Cannot compare runs of different {what}: {getattr(first, name)} and {getattr(second, name)}."
            )
    if (first.input_fingerprint, first.answer_key_fingerprint) != (
        second.input_fingerprint,
        second.answer_key_fingerprint,
    ):
        outlines = [((row.id, row.input_hash, row.expected) for row in run.rows()) for run in (before, after)]
        relabelled = first.input_fingerprint == second.input_fingerprint
        raise RehearError(
            "Cannot compare runs of different cases: "
            f"{explain_differences(outlines[0], outlines[1], ('the baseline', 'the candidate'))}."
            + " Give both the same labels with `rehear replay RUN --cases FILE --out DIR`."
            * relabelled
        )


class _Pairing:
    """Lines up the rows of two runs. Equal outcomes are stored once, so a case costs little more than its id."""

    def __init__(self) -> None:
        self._case_numbers: dict[str, int] = {}
        self._families = Families()
        self._family_of_case = array("i")
        self._outcome_numbers = Numbering()
        self._outcomes_by_run: list[array[int]] = []

    def counts(self, run: Run) -> list[tuple[Any, Any]]:
        """For each metric, its numerator and denominator in each family."""
        families, flags = array("i"), array("B")
        outcomes = array("i", [0]) * run.info.cases
        self._outcomes_by_run.append(outcomes)
        contract = has_contract(run.info)
        for row in run.folder.rows(skim=True):
            case = self._case_numbers.setdefault(row.id, len(self._case_numbers))
            if case == len(self._family_of_case):
                self._family_of_case.append(self._families.number(row.family))
            families.append(self._family_of_case[case])
            flags.append(flags_of(row))
            if row.repeat == 0:
                # Generated lists differ every time, so only a change in their failure codes is a change.
                answer = (True, {"codes": codes_of(row)}, None) if contract else (row.ready, row.actual, row.error)
                outcomes[case] = self._outcome_numbers[canonical((row.correct, *answer))]
        correct, ready, failed = (np.asarray(flags) & flag != 0 for flag in (CORRECT, READY, FAILED))

        def by_family(mask: Any) -> Any:
            return np.bincount(np.asarray(families)[mask], minlength=self._families.count)

        accuracy = by_family(correct), by_family(slice(None))
        if contract:  # Nothing is ready or reviewed, so those rates are not tested.
            return [accuracy, *[(by_family(slice(0)), by_family(slice(0)))] * 2]
        return [
            accuracy,
            (by_family(correct & ready), by_family(ready)),
            (by_family(~ready & ~failed), by_family(~failed)),
        ]

    def changes(self) -> list[Change]:
        encoded: list[Any] = list(self._outcome_numbers)
        outcomes = [CaseOutcome(*loads(outcome)) for outcome in encoded]
        changes = [
            Change(case_id, outcomes[before], outcomes[after])
            for case_id, before, after in zip(self._case_numbers, *self._outcomes_by_run, strict=True)
            if before != after and not same(loads(encoded[before]), loads(encoded[after]))
        ]
        return sorted(changes, key=lambda change: change.id)


def _paired_tests(
    before: list[tuple[Any, Any]], after: list[tuple[Any, Any]], margin: float | None, on: Sequence[Metric]
) -> list[PairedTest]:
    found = [stats.paired_difference(*first, *second) for first, second in zip(before, after, strict=True)]
    p_values = sorted(difference.p_value for difference in found if difference)
    tests = []
    for metric, first, second, difference in zip(_METRICS, before, after, found, strict=True):
        baseline, candidate = (rate(int(part.sum()), int(whole.sum())) for part, whole in (first, second))
        test = PairedTest(baseline=baseline, candidate=candidate)
        tests.append(test)
        gated = margin is not None and metric in on
        if difference is None:
            # A rate that neither run has cannot have got worse; one that only one run has cannot be shown not to.
            test.no_worse = (baseline is None and candidate is None) if gated else None
            continue
        holm = max((len(p_values) - rank) * p for rank, p in enumerate(p_values) if p <= difference.p_value)
        lower_is_better = metric == "review-rate"
        test.difference = rounded(difference.estimate, 6)
        test.interval95 = rounded_interval((difference.low, difference.high))
        test.p_value, test.adjusted_p_value = rounded(difference.p_value, 6), rounded(min(holm, 1.0), 6)
        if holm < _SIGNIFICANCE:
            test.verdict = "better" if (difference.estimate < 0) == lower_is_better else "worse"
        if gated and margin is not None:
            test.no_worse = (difference.high if lower_is_better else -difference.low) <= margin
    return tests


def _delta(before: Report, after: Report) -> Delta:
    def minus(first: float | None, second: float | None, places: int = 6) -> float | None:
        return None if first is None or second is None else rounded(second - first, places)

    costs = [report.cost["estimated"] if report.cost else None for report in (before, after)]
    return Delta(
        accuracy=minus(before.accuracy, after.accuracy),
        ready_accuracy=minus(before.ready_accuracy, after.ready_accuracy),
        review=after.review - before.review,
        failed=after.failed - before.failed,
        cost=minus(costs[0], costs[1], 8),
        latency_p50_ms=rounded(after.latency_ms.p50 - before.latency_ms.p50, 2),
        latency_p95_ms=rounded(after.latency_ms.p95 - before.latency_ms.p95, 2),
    )


def _conditions_that_differ(before: Run, after: Run) -> list[str]:
    def conditions(run: Run) -> dict[str, str]:
        model = run.info.model_settings.identity()
        return {
            name: preview(value, 200)
            for name, value in {
                "rehear version": run.info.package_version,
                "recipe fingerprint": run.info.recipe_fingerprint[:12],
                "requested model": model.pop("name"),
                **{f"model {setting}": value for setting, value in model.items()},
                "returned models": run.report.models,
                "threshold": run.info.min_confidence,
                "responses": run.info.source_mode,
                "repeats": run.info.repeats,
            }.items()
        }

    return [
        f"{name}: {first} -> {second}" for name, first, second in differences(conditions(before), conditions(after))
    ]


def _side(run: Run) -> Side:
    info = run.info
    return Side(
        run_id=info.run_id,
        package_version=info.package_version,
        recipe_fingerprint=info.recipe_fingerprint,
        requested_model=info.requested_model,
        models=run.report.models,
        policy=info.policy,
        mode=info.mode,
        scoring_revision=info.scoring_revision,
        report=run.report,
    )
