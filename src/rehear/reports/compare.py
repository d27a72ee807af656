"""Comparing two runs case by case."""

from collections.abc import Iterator, Sequence
from typing import Any, get_args

from rehear import stats
from rehear.archive.records import Row
from rehear.errors import RehearError
from rehear.jsonio import digest, preview
from rehear.reports.comparison import CaseOutcome, Change, Comparison, Delta, Metric, PairedTest, Side, Tests
from rehear.reports.contract import has_contract
from rehear.reports.found_comparison import SIGNIFICANCE, compare_found, holm_adjusted
from rehear.reports.graded_comparison import compare_graded, list_outcome, lists_keep_margin
from rehear.reports.numbers import rate, rounded, rounded_interval
from rehear.reports.pairing import Aligned, Pairing, Trials, align
from rehear.reports.report import Report
from rehear.reports.run import Run, RunSource, labelled_run
from rehear.reports.wording import policy_phrase

_METRICS: tuple[Metric, ...] = get_args(Metric)

_Measured = tuple[PairedTest, "stats.Difference | None"]
"""With its figures unrounded."""


def compare(
    baseline: RunSource, candidate: RunSource, *, margin: float | None = None, on: Sequence[Metric] | None = None
) -> Comparison:
    """Tell a change from noise, with paired tests that treat the family as the unit.

    With a `margin`, `passed` says whether every rate, or each named in `on`, is shown to be no worse by more,
    and no case fails that the baseline answered.
    """
    before = labelled_run(baseline)
    return compare_aligned(before, align(before, labelled_run(candidate)), margin, on)


def compare_aligned(before: Run, aligned: Aligned, margin: float | None, on: Sequence[Metric] | None) -> Comparison:
    if margin is not None and not 0 <= margin < 1:
        raise RehearError(f"--margin is a share from 0 to below 1, as in 0.02 for two points, not {margin!r}.")
    on = on or _METRICS
    if not set(on) <= set(_METRICS):
        raise RehearError(f"--on takes one or more of {', '.join(_METRICS)}.")
    after, (first, second) = aligned.run, _in_the_same_families(Aligned(before), aligned)
    if has_contract(before.info) and "accuracy" not in on:
        raise RehearError("A list contract has only a pass rate, so --on can only be accuracy.")
    pairing = Pairing(before.info.cases)
    was, now = pairing.add(_outcomes(first)), pairing.add(_outcomes(second))
    failed_more, failed_less = (
        now.failed * was.made > was.failed * now.made,
        now.failed * was.made < was.failed * now.made,
    )
    newly_failed, has_rates = pairing.ids(failed_more), not has_contract(before.info)

    def measure(metric: Metric, in_baseline: Any, in_candidate: Any) -> _Measured:
        sides = ((was, in_baseline), (now, in_candidate))
        old, new = ([pairing.by_family(count * cases) for count in _counts(metric, side)] for side, cases in sides)
        return _measure(metric, old, new, margin if metric in on else None)

    # A failure is no right answer, so accuracy covers every case. The other rates leave a failure out, and so must
    # leave its case out of the other run too: or a run that crashed on the hard cases would be rid of them.
    alike = ~(failed_more | failed_less) & has_rates
    measured = {metric: measure(metric, *[alike | (metric == "accuracy")] * 2) for metric in _METRICS}
    _give_verdicts(measured, len(newly_failed) * after.info.repeats)
    tests = [test for test, _ in measured.values()]
    mended_wrongly = has_rates and (now.ready_correct < now.ready)[failed_less].any()
    with_mended = measure("ready-accuracy", alike, ~failed_more)[0] if mended_wrongly else None
    unproven = any(test.no_worse is False for test in (*tests, with_mended) if test)
    own_ids = {other: own for own, other in aligned.ids.items()}
    comparison = Comparison(
        recipe=" and ".join(dict.fromkeys((before.info.recipe, after.info.recipe))),
        cases=before.info.cases,
        split=before.info.split,
        differences=[*_conditions_that_differ(before, after), *aligned.differences],
        delta=_delta(before.report, after.report),
        tests=Tests(*tests),
        newly_failed=newly_failed,
        mended=pairing.ids(failed_less),
        ready_accuracy_with_mended=with_mended,
        margin=margin,
        passed=margin is None or not (unproven or newly_failed),
        changed=[Change(*change, own_ids.get(change[0])) for change in pairing.changes(was, now, CaseOutcome)],
        baseline=_side(before),
        candidate=_side(after),
        fields=compare_found(first, second),
        graded=compare_graded(first, second),
    )
    if comparison.graded:
        comparison.passed = lists_keep_margin(comparison)
    if margin is not None and "accuracy" in on and comparison.lost_f1(margin):
        comparison.passed = False
    return comparison


def _in_the_same_families(first: Aligned, second: Aligned) -> tuple[Aligned, Aligned]:
    """Cases take their families from the first run. If the second knows of more related cases, its own count."""
    if second.run.report.families < first.run.report.families:
        first = first._replace(families={row.id: row.family for row in second.rows()})
    return first, second


def _outcomes(side: Aligned) -> Iterator[tuple[Row, CaseOutcome]]:
    contract = has_contract(side.run.info)
    for row in side.rows():
        if contract:
            yield row, list_outcome(row, side.run.info.scorer)
        else:
            yield row, CaseOutcome(row.correct, row.ready, row.actual and side.renamed(row.actual), row.error)


def _counts(metric: Metric, trials: Trials) -> tuple[Any, Any]:
    """A rate's numerator and denominator in each case."""
    if metric == "accuracy":
        return trials.correct, trials.made
    if metric == "ready-accuracy":
        return trials.ready_correct, trials.ready
    return trials.made - trials.failed - trials.ready, trials.made - trials.failed


def _measure(metric: Metric, before: list[Any], after: list[Any], margin: float | None) -> _Measured:
    first, second = ((int(part.sum()), int(whole.sum())) for part, whole in (before, after))
    test = PairedTest(baseline=rate(*first), candidate=rate(*second), baseline_counts=first, candidate_counts=second)
    if (difference := stats.paired_difference(*before, *after)) is None:
        # A rate that neither run has cannot have got worse; one that only one run has cannot be shown not to.
        test.no_worse = None if margin is None else test.baseline is None and test.candidate is None
        return test, None
    test.difference = rounded(difference.estimate, 6)
    test.interval95 = rounded_interval((difference.low, difference.high))
    test.p_value = rounded(difference.p_value, 6)
    test.no_worse = None if margin is None else _least_gain(metric, difference) >= -margin
    return test, difference


def _least_gain(metric: Metric, difference: "stats.Difference") -> float:
    return -difference.high if metric == "review-rate" else difference.low


def _give_verdicts(tests: dict[Metric, _Measured], newly_failed_trials: int) -> None:
    p_values = sorted(difference.p_value for _, difference in tests.values() if difference)
    for metric, (test, difference) in tests.items():
        if difference is None:
            continue
        holm = holm_adjusted(difference.p_value, p_values)
        test.adjusted_p_value = rounded(holm, 6)
        if holm >= SIGNIFICANCE:
            continue
        if (difference.estimate < 0) != (metric == "review-rate"):
            test.verdict = "worse"
        elif _least_gain(metric, difference) * test.candidate_counts[1] < newly_failed_trials:
            test.verdict = "offset-by-failures"
        else:
            test.verdict = "better"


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
    def inputs(run: Run) -> dict[str, str]:
        """As digests, since these lines also stand on a page that leaves out case text."""
        if before.info.input_fingerprint == after.info.input_fingerprint:
            return {}
        shared = {f"shared input {name}": digest(value)[:12] for name, value in run.info.shared_inputs.items()}
        return {"inputs": run.info.input_fingerprint[:12]} | shared

    def conditions(run: Run) -> dict[str, str]:
        model, policy = run.info.model_settings.identity(), run.info.policy
        identity = run.info.identity if before.info.identity and after.info.identity else None
        return {
            name: preview(value, 200)
            for name, value in {
                "rehear version": run.info.package_version,
                "evaluator": run.info.converted.name if run.info.converted else "rehear",
                "recipe": run.info.recipe,
                "recipe fingerprint": run.info.recipe_fingerprint[:12],
                **{f"file {name}": held[:12] for name, held in (identity.files if identity else {}).items()},
                **inputs(run),
                "scorer": None if run.info.scorer.get("kind") == "answer-key" else digest(run.info.scorer)[:12],
                "families": run.report.families,
                "requested model": model.pop("name"),
                **{f"model {setting}": value for setting, value in model.items()},
                "returned models": run.report.models,
                "threshold": policy_phrase(policy) if policy.finer_thresholds else run.info.min_confidence,
                "responses": run.info.source_mode,
                "repeats": run.info.repeats,
            }.items()
        }

    first, second = conditions(before), conditions(after)
    names = (name for name in first | second if first.get(name) != second.get(name))
    return [f"{name}: {first.get(name, 'none')} -> {second.get(name, 'none')}" for name in names]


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
