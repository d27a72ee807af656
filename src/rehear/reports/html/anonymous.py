"""A report with nothing left in it that a case or a model wrote, apart from the names of fields."""

from collections.abc import Iterator
from typing import Any, TypeVar

from msgspec import UNSET
from msgspec.structs import replace

from rehear.jsonio import dumps, loads
from rehear.reports.human_review import HumanReview
from rehear.reports.report import Confusion, Majority, Report
from rehear.reports.run import Run

T = TypeVar("T")


def anonymous(run: Run, report: Report) -> Report:
    """Labels and slice values may be names or free text, so they are numbered unless the result's type lists them."""
    names = {dumps(value): value for value in (None, True, False, *_literals(run.info.scorer.get("schema")))}
    listed = len(names)

    def name(value: Any) -> Any:
        return names.setdefault(dumps(value), f"label {len(names) - listed + 1}")

    def renamed(answer: str) -> str:
        if answer.startswith("error: "):
            return "error: "
        return dumps({path: name(value) for path, value in loads(answer.encode()).items()}).decode()

    def misses(entry: Confusion) -> dict[str, int]:
        merged: dict[str, int] = {}
        for miss, count in entry.misses.items():
            merged[renamed(miss)] = merged.get(renamed(miss), 0) + count
        return merged

    contract, policy, log = report.contract, report.evidence.policy, report.evidence.log
    selected_on = policy.selected_on and replace(policy.selected_on, shared_inputs={}, judge=UNSET)
    keys = [renamed(key) for key in report.confusion]
    return replace(
        report,
        evidence=replace(
            report.evidence,
            log=log and replace(log, probability_of=log.probability_of and "LABEL"),
            provenance=[replace(part, source="") for part in report.evidence.provenance],
            policy=replace(policy, selected_on=selected_on),
        ),
        swallowed=report.swallowed and replace(report.swallowed, case="withheld", error="withheld"),
        unrepeatable=report.unrepeatable and replace(report.unrepeatable, case=None, finding=""),
        causes=[replace(cause, example=None) for cause in report.causes],
        majority_baseline=Majority({}, report.majority_baseline.accuracy),
        confusion={
            key: replace(entry, misses=misses(entry))
            for key, entry in zip(keys, report.confusion.values(), strict=True)
        },
        fields={
            path: replace(field, labels=[replace(row, label=name(row.label)) for row in field.labels])
            for path, field in report.fields.items()
        },
        slices={key: _numbered(key, groups) for key, groups in report.slices.items()},
        repeats=report.repeats and replace(report.repeats, unstable_cases=[]),
        failures=[],
        contract=contract and replace(contract, cohorts=_numbered("cohort", contract.cohorts), invalid_fields={}),
        judge=report.judge and replace(report.judge, rubric="withheld"),
        human_review=report.human_review and _figures_only(report.human_review),
    )


def _numbered(noun: str, groups: dict[str, T]) -> dict[str, T]:
    return {f"{noun} {number}": group for number, group in enumerate(groups.values(), 1)}


def _figures_only(review: HumanReview) -> HumanReview:
    return replace(
        review,
        reviewers=[f"reviewer {number}" for number, _ in enumerate(review.reviewers, 1)],
        lists=review.lists and replace(review.lists, interests=[]),
        answers=review.answers and replace(review.answers, disagreements=[]),
        judgements=[],
    )


def _literals(schema: Any) -> Iterator[Any]:
    if isinstance(schema, dict):
        if isinstance(listed := schema.get("enum"), list):
            yield from listed
        schema = list(schema.values())
    if isinstance(schema, list):
        for part in schema:
            yield from _literals(part)
