"""Quality reports in words and tables."""

from collections.abc import Sequence

from rehear.jsonio import preview
from rehear.music.quality.report import QualityReport
from rehear.phrasing import plural
from rehear.reports.review_wording import review_lines
from rehear.reports.text.contract import cohort_table, contract_lines, counted
from rehear.reports.text.layout import paragraph, section, table


def quality_text(reports: Sequence[QualityReport]) -> str:
    blocks = [block for report in reports for block in _blocks(report)]
    if len(reports) > 1:
        rows = [(_name(one), f"{one.passed_cases}/{one.evaluated_cases}", counted(one.totals.codes)) for one in reports]
        blocks.append(section("Side by side", "<><", ("", "passed", "failed checks"), rows, len(rows)))
    if not any("foundCount" in report.totals.metrics for report in reports):
        blocks.append(paragraph("No artist was looked up, so an invented one passes: see --musicbrainz."))
    return "\n\n".join(blocks)


def _name(report: QualityReport) -> str:
    return f"{report.provider}:{report.model}"


def _blocks(report: QualityReport) -> list[str]:
    heading = (
        f"{_name(report)}: {report.passed_cases:,}/{report.evaluated_cases:,} passed, "
        f"{len(report.missing_cases):,} missing, provenance {report.provenance}"
    )
    lines = contract_lines(report.figures)
    named = {"Missing": report.missing_cases, "Other prompt": report.changed_prompts}
    lines += [(what, preview(cases, 90)) for what, cases in named.items() if cases]
    if len(report.runs) > report.evaluated_cases:
        lines.append(("Repeats", "a case passes if every repeat does; the counts are over all repeats"))
    if failed := next((run for run in report.runs if not run.passed), None):
        lines.append(("For example", f"{failed.case_id}: {failed.issues[0][:200]}"))
    lines += _review_lines(report)
    return [f"{heading}\n{table('<<', lines)}", *cohort_table(report.figures)]


def _review_lines(report: QualityReport) -> list[tuple[str, str]]:
    if not (report.human_review and (lines := review_lines(report.human_review))):
        return [("Human review", "none, so fit is unjudged, and preview and delivery are unmeasured")]
    return [("Human review", f"{report.human_review.cases:,} of {plural(report.evaluated_cases, 'case')}"), *lines]
