"""What reviewers found, as text."""

from collections.abc import Iterator

from rehear.reports.report import Report
from rehear.reports.review_wording import review_findings, review_lines, review_sentence
from rehear.reports.text.layout import paragraph, section, table


def review_blocks(report: Report, limit: int = 20) -> Iterator[str]:
    if not (review := report.human_review):
        return
    yield paragraph(f"Human review: {review_sentence(report, review)}")
    if rows := review_lines(review):
        yield table("<<", rows)
    for title, header, findings in review_findings(review):
        yield section(title, "<" * len(header), header, [[cell[:110] for cell in row] for row in findings], limit)
