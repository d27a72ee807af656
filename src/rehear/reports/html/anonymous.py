"""Reports and comparisons with nothing left in them that a case or a model wrote."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, TypeVar

from msgspec.structs import replace

from rehear.jsonio import canonical
from rehear.policy import OTHERS, Policy
from rehear.reports.comparison import ComparedRun, Comparison, MultiComparison, Side
from rehear.reports.human_review import HumanReview
from rehear.reports.report import (
    Cause,
    Certification,
    ContractFigures,
    ContractTotals,
    Evidence,
    HeldOut,
    Majority,
    Report,
)
from rehear.reports.run import Run
from rehear.scoring.matchers import field_of

T = TypeVar("T")

LEAST_FAMILIES = 5
"""A label that fewer share may be somebody's name."""

_WITHHELD = "withheld"
_UNPRICED = "not every call has a known price"
_OWN_CODES = frozenset(
    {"provider-error", "timeout", "connection", "malformed", "truncated", "empty", "reasoning-only", "refused"}
    | {"no-logprobs", "prompt-cut", "call-failed", "recipe-error", "matcher-error", "unknown-shape", "hung"}
    | {"unsupported", "unmeasured", "cancelled"}
)
"""A recipe can raise a `ModelError` with any other, made of any text."""


class Names:
    """What a page calls paths and labels."""

    def path(self, path: str) -> str:
        return path

    def label(self, value: Any) -> Any:
        return value

    def report(self, report: Report) -> Report:
        return report


class Anonymous(Names):
    """Numbers every name that the result's type does not declare. `label_names` keeps those that many cases share."""

    def __init__(self, run: Run, *, label_names: bool = False) -> None:
        types = [run.info.scorer.get("schema"), run.info.signature and run.info.signature.result]
        self._kept = {
            "field": set(map(canonical, ["*", *_declared(types, "properties")])),
            "label": set(map(canonical, [None, True, False, *_declared(types, "enum")])),
        }
        self._numbers: defaultdict[str, dict[bytes, str]] = defaultdict(dict)
        if label_names:
            self._keep_common(run)

    def _keep_common(self, run: Run) -> None:
        """A path that every case has, and a class or a tag that the input offers or that several families have."""
        fields = {path: field for path, field in run.report.fields.items() if field.kind != "extracted"}
        families: dict[bytes, set[str]] = {
            canonical(row.label): set() for field in fields.values() for row in field.labels
        }
        paths: Counter[str] = Counter()
        for row in run.folder.rows(skim=True):
            paths.update({field_of(path) for path in row.expected if not row.repeat})
            for path, value in row.expected.items():
                for name in map(canonical, value if isinstance(value, list) else [value]):
                    if field_of(path) in fields and name in families and len(families[name]) < LEAST_FAMILIES:
                        families[name].add(row.family or row.id)
        if run.report.families >= LEAST_FAMILIES:
            offered = {canonical(name) for table in run.info.shared_inputs.values() for name in _options(table)}
            everywhere = (path for path, cases in paths.items() if cases == run.report.cases)
            self._kept["field"] |= {canonical(step) for path in everywhere for step in path.split(".")}
            self._kept["label"] |= {
                name for name, some in families.items() if len(some) == LEAST_FAMILIES or name in offered
            }

    def _name(self, noun: str, value: Any) -> Any:
        if (form := canonical(value)) in self._kept.get(noun, ()):
            return value
        return self._numbers[noun].setdefault(form, f"{noun} {len(self._numbers[noun]) + 1}")

    def path(self, path: str) -> str:
        return ".".join(self._name("field", step) for step in field_of(path).split("."))

    def label(self, value: Any) -> Any:
        return self._name("label", value)

    def report(self, report: Report) -> Report:
        return replace(
            report,
            evidence=self._evidence(report.evidence),
            models=self._models(report.models),
            suggested_policy=report.suggested_policy and self._policy(report.suggested_policy),
            certification=report.certification and self._certification(report.certification),
            held_out=report.held_out and self._held_out(report.held_out),
            cost_unknown=report.cost_unknown and _UNPRICED,
            errors=_own_codes(report.errors, report),
            swallowed=report.swallowed and replace(report.swallowed, case=_WITHHELD, error=_WITHHELD),
            unrepeatable=report.unrepeatable and replace(report.unrepeatable, case=None, finding=""),
            causes=list(map(self._cause, report.causes)),
            majority_baseline=Majority({}, report.majority_baseline.accuracy),
            confusion={},
            fields={
                self.path(path): replace(
                    field, labels=[replace(row, label=self.label(row.label)) for row in field.labels]
                )
                for path, field in report.fields.items()
            },
            slices={
                self._name("key", key): _numbered("value", groups)
                for key, groups in report.slices.items()
                if not (key == "cohort" and report.contract)
            },
            repeats=report.repeats and replace(report.repeats, unstable_cases=[]),
            failures=[],
            contract=report.contract and _contract(report.contract, report),
            judge=report.judge and replace(report.judge, rubric=_WITHHELD),
            human_review=report.human_review and _figures_only(report.human_review),
        )

    def comparison(self, comparison: Comparison) -> Comparison:
        def side(own: Side) -> Side:
            return replace(own, report=self.report(own.report))

        return replace(
            comparison,
            differences=list(dict.fromkeys(map(_difference, comparison.differences))),
            baseline=side(comparison.baseline),
            candidate=side(comparison.candidate),
            fields={self.path(path): tests for path, tests in comparison.fields.items()},
        )

    def many(self, many: MultiComparison) -> MultiComparison:
        def compared(run: ComparedRun) -> ComparedRun:
            if found := run.certified:
                found = replace(found, policy=self._policy(found.policy), cost_unknown=found.cost_unknown and _UNPRICED)
            return replace(run, archive=run.name, certified=found)

        return replace(
            many, runs=list(map(compared, many.runs)), comparisons=list(map(self.comparison, many.comparisons))
        )

    def _evidence(self, evidence: Evidence) -> Evidence:
        kind = evidence.requested_model.partition(":")[0]  # The rest of these is a file, a command or an address.
        return replace(
            evidence,
            requested_model=f"{kind}:{_WITHHELD}" if kind in ("black-box", "capture") else evidence.requested_model,
            log=evidence.log and replace(evidence.log, probability_of=evidence.log.probability_of and "LABEL"),
            provenance=[replace(part, source="") for part in evidence.provenance],
            policy=self._policy(evidence.policy),
            match={self.path(path): rule for path, rule in evidence.match.items()},
            amendments=[replace(each, before=_WITHHELD, after=_WITHHELD) for each in evidence.amendments],
        )

    def _policy(self, policy: Policy) -> Policy:
        return Policy(
            policy.min_confidence,
            gates={self._name("gate", gate): threshold for gate, threshold in policy.gates.items()},
            labels={name if name == OTHERS else self.label(name): floor for name, floor in policy.labels.items()},
            label_path=policy.label_path and self.path(policy.label_path),
        )

    def _certification(self, found: Certification) -> Certification:
        labels = [replace(each, label=self.label(each.label)) for each in found.labels]
        return replace(found, gates=[self._name("gate", gate) for gate in found.gates], labels=labels)

    def _held_out(self, found: HeldOut) -> HeldOut:
        models, missed = self._models(found.development_models), list(map(self.label, found.missed_labels))
        return replace(found, development_models=models, missed_labels=missed)

    def _models(self, names: list[str]) -> list[str]:
        """Where there are several, the cases may have chosen them."""
        return names if len(names) < 2 else [self._name("model", name) for name in names]

    def _cause(self, cause: Cause) -> Cause:
        return replace(cause, example=None, path=cause.path and self.path(cause.path))


def _difference(text: str) -> str:
    """Only its first words are sure to be rehear's own. Files, inputs, policies and settings may be named anything."""
    if re.match("(rehear version|recipe|recipe fingerprint|families|responses|repeats): ", text):
        return text
    return re.sub(r"(?s)^(shared input|requested model|returned models|\w+).*", r"\1: not the same", text)


def _numbered(noun: str, groups: dict[str, T]) -> dict[str, T]:
    return {f"{noun} {number}": group for number, group in enumerate(groups.values(), 1)}


def _own_codes(counts: dict[str, int], report: Report) -> dict[str, int]:
    merged: Counter[str] = Counter()
    for code, count in counts.items():
        merged["other" if code in report.errors and code not in _OWN_CODES else code] += count
    return dict(merged)


def _contract(contract: ContractFigures, report: Report) -> ContractFigures:
    def totals(own: ContractTotals) -> ContractTotals:
        return replace(own, codes=_own_codes(own.codes, report))

    cohorts = _numbered("cohort", {name: totals(own) for name, own in contract.cohorts.items()})
    graded = contract.graded and replace(
        contract.graded,
        baselines=_numbered("baseline", contract.graded.baselines),
        checked_against=contract.graded.checked_against and "a catalogue whose name is withheld",
    )
    return replace(contract, totals=totals(contract.totals), cohorts=cohorts, invalid_fields={}, graded=graded)


def _figures_only(review: HumanReview) -> HumanReview:
    return replace(
        review,
        reviewers=[f"reviewer {number}" for number, _ in enumerate(review.reviewers, 1)],
        lists=review.lists and replace(review.lists, interests=[]),
        answers=review.answers and replace(review.answers, disagreements=[]),
        judgements=[],
    )


def _options(table: Any) -> list[Any]:
    return list(table) if isinstance(table, dict | list) else []


def _declared(schema: Any, keyword: str) -> Iterator[Any]:
    if isinstance(schema, dict):
        if isinstance(listed := schema.get(keyword), list if keyword == "enum" else dict):
            yield from listed
        schema = list(schema.values())
    if isinstance(schema, list):
        for part in schema:
            yield from _declared(part, keyword)
