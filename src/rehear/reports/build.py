"""A report from one pass over a run's rows."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec.structs import replace

from rehear.archive.records import FIRST_FORMAT, Row, RunInfo
from rehear.recipes.gating import gated
from rehear.recipes.judge import SettledJudge
from rehear.reports import thresholds
from rehear.reports.answers import MAX_LISTED, Answers
from rehear.reports.branches import BranchArrays
from rehear.reports.causes import Causes
from rehear.reports.columns import ADVERSARIAL, CONTESTED, FAILED, READY, SEEN, CaseArrays
from rehear.reports.contract import ContractTally, has_contract
from rehear.reports.found import finds_nothing
from rehear.reports.graded import GradedLists
from rehear.reports.numbers import rate
from rehear.reports.report import (
    ASSUMPTION,
    Evidence,
    HeldOut,
    JudgeFigures,
    Majority,
    Report,
    Swallowed,
    Unrepeatable,
    UsageTotals,
)
from rehear.reports.slices import Slices
from rehear.reports.spending import Spending
from rehear.reports.stability import Stability
from rehear.scoring.stored import answer_key_of

_JUDGED_ASSUMPTION = f"{ASSUMPTION} It rests on a judge: right means that the judge said so."


def build_report(info: RunInfo, rows: Iterable[Row], search: thresholds.Search | None = None) -> Report:
    """`search` is the threshold table with its certificate, if they are already known for these outcomes."""
    columns = CaseArrays(info.goal.verdicts, on_grid=info.format == FIRST_FORMAT)
    slices, stability = Slices(), Stability(info.repeats)
    branches, spending = BranchArrays(info), Spending.of(info)
    contract = ContractTally(GradedLists(info.scorer)) if has_contract(info) else None
    answers = Answers(info, labelled=contract is None)
    causes = Causes(answer_key_of(info.scorer), of_black_box=info.recipe == gated.name)
    judge = _JudgeTally(info.judge, info) if info.judge else None
    position = 0
    swallowed: Swallowed | None = None
    unrepeatable: Unrepeatable | None = None
    for row in rows:
        spending.add(row)
        if judge:
            judge.add(row)
        if row.swallowed:
            swallowed = swallowed or Swallowed(0, 0, row.id, row.swallowed[0])
            swallowed.calls, swallowed.cases = swallowed.calls + len(row.swallowed), swallowed.cases + 1
        if row.unrepeatable:
            unrepeatable = unrepeatable or Unrepeatable(0, row.id, row.unrepeatable)
            unrepeatable.cases += 1
        if info.repeats > 1:
            stability.add(row)
        if row.repeat == 0:  # A repeat is the same case again, not more evidence about other cases.
            answers.add(row, columns.add(row))
            causes.add(position, row)
            branches.add(position, row)
            if contract:
                contract.add(row)
            if row.metadata:
                slices.add(position, row.metadata)
            position += 1

    whole, usage, cost, fields = (
        columns.group(),
        spending.usage(),
        spending.cost(is_replay=info.mode == "replay"),
        answers.fields(),
    )
    completed = whole.cases - whole.failed
    unrepeatable = unrepeatable or (Unrepeatable(0, None, info.unrepeatable) if info.unrepeatable else None)
    searched = info.split == "development" and info.default_min_confidence is not None and not unrepeatable
    searched &= info.labelled or info.goal.verdicts is not None
    search = search or (thresholds.search(columns, branches, info) if searched else thresholds.Search([]))
    found = causes.figures(columns, fields, search)
    # Format 1 gave only the statistics' own reason, and an audit holds it to that.
    certification = search.certification if info.format == FIRST_FORMAT else causes.explain(columns, found, search)
    certified = search.certified
    if certification and finds_nothing(fields):  # It would be a promise about empty answers alone.
        certified = None
        if certification.status in ("certified", "too-few-cases"):
            certification = replace(certification, status="seldom-found", more_cases=None, observed_min_confidence=None)
    has_classes = all(field.kind == "classes" for field in fields.values())
    omitted = {
        "failures": answers.incorrect - MAX_LISTED,
        "confusion": answers.unlisted_confusions if has_classes else 0,
        "slices": len(slices.skipped_keys),
        "unstableCases": len(stability.unstable) - MAX_LISTED,
    }
    report = Report(
        **whole.figures(),
        evidence=_evidence(info, usage),
        recipe=info.recipe,
        model=usage.models[0] if len(usage.models) == 1 else "mixed" if usage.models else "unknown",
        models=usage.models,
        min_confidence=info.min_confidence,
        families=columns.families.count,
        completed=completed,
        wrong=completed - whole.correct,
        review=completed - whole.ready,
        completed_accuracy=rate(whole.correct, completed),
        review_rate_interval95=columns.interval(~columns.having(READY), ~columns.having(FAILED)),
        contested_accuracy=columns.group(columns.having(CONTESTED)).accuracy,
        adversarial_accuracy=columns.group(columns.having(ADVERSARIAL)).accuracy,
        majority_baseline=answers.majority(whole.cases),
        threshold_evaluation="recipe-replay"
        if searched
        else "frozen-policy"
        if info.split == "held-out"
        else "not-applicable",
        suggested_min_confidence=certified.only_threshold if certified else None,
        suggested_policy=certified if certified and certified.only_threshold is None else None,
        certification=replace(certification, assumption=_JUDGED_ASSUMPTION)
        if certification and judge
        else certification,
        held_out=_held_out(info, columns, usage, answers, repeats=not unrepeatable),
        repeats=stability.figures() if info.repeats > 1 else None,
        latency_ms=spending.latency(),
        usage=usage,
        cost=cost.known,
        cost_unknown=cost.unknown_because,
        cost_at_least=cost.at_least,
        budget=info.budget,
        errors=dict(sorted(answers.errors.items())),
        calibration=thresholds.bands(columns),
        reliability=thresholds.reliability(columns),
        fields=fields,
        slices=slices.figures(columns),
        thresholds=search.table,
        confusion=answers.confusion() if has_classes else {},
        failures=answers.failures(),
        omitted={name: count for name, count in omitted.items() if count > 0},
        contract=contract.figures() if contract else None,
        swallowed=swallowed,
        unrepeatable=unrepeatable,
        causes=found,
        judge=judge.figures() if judge else None,
        sampled_from=info.sampled_from.cases if info.sampled_from else None,
    )
    if (items := sum(field.items for field in fields.values())) > whole.cases:
        report.items, report.correct_items = items, sum(field.correct for field in fields.values())
        report.item_accuracy = rate(report.correct_items, items)
    return report if info.labelled else _unlabelled(report)


class _JudgeTally:
    def __init__(self, judge: SettledJudge, info: RunInfo) -> None:
        self._judge, self._spending, self._unjudged = judge, Spending(info.all_prices, of_judge=True), 0

    def add(self, row: Row) -> None:
        self._spending.add(row)
        self._unjudged += bool(row.unjudged)

    def figures(self) -> JudgeFigures:
        cost = self._spending.cost()
        return JudgeFigures(
            model=self._judge.model.name,
            rubric=self._judge.rubric,
            usage=self._spending.usage(),
            cost=cost.known,
            cost_unknown=cost.unknown_because,
            unjudged=self._unjudged,
        )


def _unlabelled(report: Report) -> Report:
    unknown: dict[str, Any] = {
        name: None for name in Report.__struct_fields__ if "accuracy" in name and name != "item_accuracy"
    }
    unknown |= {"reliability": None, "repeats": None, "calibration": [], "slices": {}, "confusion": {}, "omitted": {}}
    failures = [failure for failure in report.failures if failure.error]
    return replace(report, **unknown, wrong=0, majority_baseline=Majority({}, None), failures=failures, labelled=False)


def _evidence(info: RunInfo, usage: UsageTotals) -> Evidence:
    return Evidence(
        run_id=info.run_id,
        mode=info.mode,
        source_mode=info.source_mode,
        evaluated_at=min([info.evaluated_at, *(origin.evaluated_at for origin in usage.reused_from)]),
        created_at=info.created_at,
        scoring_revision=info.scoring_revision,
        package_version=info.package_version,
        recipe_fingerprint=info.recipe_fingerprint,
        dataset_fingerprint=info.dataset_fingerprint,
        split=info.split,
        policy=info.policy,
        provenance=info.provenance,
        requested_model=info.requested_model,
        confidence_source=info.model_settings.confidence,
        amendments=info.amendments,
        match=info.match,
        log=info.log,
        converted=info.converted,
    )


def _held_out(
    info: RunInfo, columns: CaseArrays, usage: UsageTotals, answers: Answers, *, repeats: bool
) -> HeldOut | None:
    if info.split != "held-out" or not (selected_on := info.policy.selected_on):
        return None
    seen = columns.having(SEEN) | columns.learnt
    fresh, target = columns.group(~seen), selected_on.certified_accuracy
    standing: Literal["confirmed", "consistent", "missed"] | None = None
    if repeats and target is not None and (interval := fresh.ready_accuracy_interval95):
        standing = "confirmed" if interval[0] >= target else "missed" if interval[1] < target else "consistent"
    missed = [promise.label for promise in info.policy.promises if promise.label and answers.contradict(promise)]
    to_people = columns.interval(~columns.having(READY), ~seen)
    is_over = bool(to_people and to_people[0] > (selected_on.certified_review_rate or 1))
    return HeldOut(
        look=info.look,
        seen_cases=int(seen.sum()),
        fresh=fresh,
        target_accuracy=target,
        target="missed" if standing and (missed or is_over) else standing,
        missed_labels=missed,
        missed_review_rate=is_over,
        development_models=selected_on.returned_models,
        # A model that only development used, such as a fallback that no held-out case needed, is no change.
        # An archive of jev-recipes does not say which models answered in development.
        model_changed=not info.converted and not set(usage.models) <= set(selected_on.returned_models),
    )
