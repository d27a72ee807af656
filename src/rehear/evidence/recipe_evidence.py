"""The one evidence object, which `list`, `describe`, the guides and the site all show."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from rehear.archive.records import SCORING_REVISION, ProvenanceCount
from rehear.cases.case import Split
from rehear.errors import RehearError
from rehear.evidence.datasets import Dataset
from rehear.evidence.store import EvidenceFolder, RunSummary, read_summary, summarise
from rehear.jsonio import Record
from rehear.reports.numbers import Interval
from rehear.reports.wording import percent, span

Kind = Literal["fixture", "unknown", "earlier", "mixed", "synthetic", "public-dataset", "human-reviewed", "unspecified"]

_BY_METHOD: dict[str, tuple[Kind, str]] = {
    "author-synthetic": ("synthetic", "Measured on synthetic cases"),
    "public-dataset": ("public-dataset", "Measured on a public dataset"),
    "human-reviewed": ("human-reviewed", "Measured on human-reviewed cases"),
    "unspecified": ("unspecified", "Measured on cases of unstated origin"),
}


class Measurement(Record, kw_only=True):
    model: str
    date: str
    """Of the responses."""
    operation: str
    replayed_at: str | None
    scoring_revision: int
    split: Split
    look: int | None
    min_confidence: float | None
    cases: int
    accuracy: float | None
    ready: int
    review_rate: float | None
    ready_accuracy: float | None
    ready_accuracy_interval95: Interval | None
    failed: int
    provenance: list[ProvenanceCount]
    acceptance_met: bool | None


class RecipeEvidence(Record):
    kind: Kind
    """Where the evidence comes from, and whether it is about today's recipe and cases."""
    label: str
    experimental: bool = True
    reasons: list[str] = []
    """Why it is experimental."""
    measurement: Measurement | None = None

    @property
    def status(self) -> str:
        return "not measured" if self.kind == "fixture" else "experimental" if self.experimental else "accepted"

    def sentences(self) -> list[str]:
        lines = [f"{self.label}."]
        if found := self.measurement:
            interval = span(found.ready_accuracy_interval95)
            right = f", {percent(found.ready_accuracy)} of them right (95% interval {interval})"
            lines.append(
                f"{found.model} on {found.date[:10]}, {found.cases:,} {found.split} cases"
                f"{f' (look {found.look})' if found.look else ''}: {percent(found.accuracy)} correct, "
                f"{found.ready:,} ready{right if found.ready else ''}, {found.failed:,} failed."
            )
        if self.experimental:
            return [*lines, f"Experimental: {'; '.join(self.reasons)}."]
        return [*lines, "It met its acceptance policy on these cases, which says nothing of other traffic."]


def unmeasured() -> RecipeEvidence:
    return RecipeEvidence("fixture", "No live measurement", reasons=["no model has been measured on it"])


def recipe_evidence(dataset: Dataset, store: EvidenceFolder, released: Path | None = None) -> RecipeEvidence:
    """From the published result, or else the baseline, or else a summary that was `released` with rehear.

    The archive behind that one is in rehear's repository, where each commit is audited.
    """
    own = store.first_summary_file(dataset.name, "held-out", "development")
    if not ((file := own or released) and file.exists()):
        return unmeasured()
    try:
        summary = read_summary(file)
        if summary and own and summarise(store.run_behind(dataset.name, summary)) != summary:
            summary = None
    except RehearError:
        summary = None
    if summary is None:
        return RecipeEvidence("unknown", "A summary of unknown origin", reasons=["no intact archive stands behind it"])
    return evidence_from(dataset, summary)


def evidence_from(dataset: Dataset, summary: RunSummary) -> RecipeEvidence:
    """From a summary that is known to follow from its archive."""
    if summary.evidence.source_mode != "live":
        return unmeasured()
    methods = {count.method for count in summary.evidence.provenance}
    kind, label = _BY_METHOD[methods.pop()] if len(methods) == 1 else ("mixed", "Measured on cases of mixed origin")
    if change := _change_since(dataset, summary):
        kind, label, reasons = "earlier", f"Measured {change}", ["it has not been measured as it is now"]
    elif dataset.card.acceptance is None:
        reasons = ["it declares no acceptance policy"]
    elif summary.split == "development":
        reasons = ["it has no held-out result"]
    elif summary.acceptance is None or summary.acceptance.criteria != dataset.card.acceptance:
        reasons = ["its acceptance policy is not the one that was declared before the run"]
    else:
        reasons = summary.acceptance.unmet
    return RecipeEvidence(kind, label, bool(reasons), reasons, _measurement(summary))


def _change_since(dataset: Dataset, summary: RunSummary) -> str | None:
    evidence, black_box = summary.evidence, dataset.subject.black_box
    if evidence.scoring_revision != SCORING_REVISION:
        return "under another scoring revision"
    if (
        evidence.recipe_fingerprint != dataset.recipe.fingerprint
        or (black_box and black_box.name != evidence.requested_model)
        or dataset.subject.code.changes(summary.identity or None)
    ):
        return "on an earlier version of the recipe"
    with suppress(RehearError):  # Cases that are no longer valid are not those that were measured.
        if evidence.match != dataset.matchers.rules():
            return "under other rules of matching"
        if evidence.dataset_fingerprint == dataset.fingerprint(summary.split):
            return None
    return "on an earlier version of the cases"


def _measurement(summary: RunSummary) -> Measurement:
    evidence = summary.evidence
    return Measurement(
        model=summary.model,
        date=evidence.evaluated_at,
        operation=evidence.mode,
        replayed_at=evidence.created_at if evidence.mode == "replay" else None,
        scoring_revision=evidence.scoring_revision,
        split=summary.split,
        look=summary.held_out.look if summary.held_out else None,
        min_confidence=summary.min_confidence,
        cases=summary.cases,
        accuracy=summary.accuracy,
        ready=summary.ready,
        review_rate=summary.review_rate,
        ready_accuracy=summary.ready_accuracy,
        ready_accuracy_interval95=summary.ready_accuracy_interval95,
        failed=summary.failed,
        provenance=evidence.provenance,
        acceptance_met=summary.acceptance.met if summary.acceptance else None,
    )
