"""What `baseline` and `suite` tell of each run."""

from collections.abc import Sequence
from typing import Self

from rehear.errors import RehearError
from rehear.evidence.summary import Summary, summarise
from rehear.jsonio import Record
from rehear.reports.run import Run
from rehear.reports.text.layout import table
from rehear.reports.wording import cautions, percent, unrepeatable_sentence


class Measured(Record):
    name: str
    archive: str | None
    """None if the run was not kept."""
    published: bool
    """Whether it became the baseline or the published result."""
    passed: bool
    """False if a case failed or the model changed between splits. Missing acceptance is only a measurement."""
    cautions: list[str]
    summary: Summary

    @classmethod
    def of(cls, name: str, run: Run, *, kept: bool = True, published: bool) -> Self:
        report = run.report
        return cls(name, str(run.path) if kept else None, published, report.passed, cautions(report), summarise(run))


class NotEvidence(RehearError):
    """A run that measures nothing. The next one would probably fare no better."""

    exit_status = 1


def require_evidence(name: str, run: Run) -> None:
    if not run.report.completed:
        raise NotEvidence(f"{name}: every case failed, so the run is not evidence. The first: {next(run.rows()).error}")
    if sentence := unrepeatable_sentence(run.report):
        raise NotEvidence(f"{name}: {sentence}")


def measured_text(runs: Sequence[Measured]) -> str:
    rows: list[Sequence[object]] = [("", "split", "cases", "accuracy", "ready", "ready accuracy", "failed", "")]
    remarks = []
    for run in runs:
        summary, verdict = run.summary, ""
        if summary.split == "held-out":
            unmet = summary.acceptance.unmet if summary.acceptance else ["it declares no acceptance policy"]
            verdict = "experimental" if unmet else "accepted"
            remarks += [f"{run.name} is experimental: {'; '.join(unmet)}."] * bool(unmet)
        rates = percent(summary.accuracy), summary.ready, percent(summary.ready_accuracy)
        rows.append((run.name, summary.split, summary.cases, *rates, summary.failed, verdict))
        remarks += [f"Caution, {run.name}: {caution}" for caution in run.cautions]
    models = f"Answered by {', '.join(sorted({run.summary.model for run in runs}))}."
    return "\n\n".join([table("<<>>>>><", rows), "\n".join([models, *dict.fromkeys(remarks)])])
