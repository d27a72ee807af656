"""Reports and comparisons as GitHub-flavoured Markdown, short enough for a comment on a pull request.

The text of cases and models stands only in code spans, where it makes no link, image, tag or mention.
"""

import heapq
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from rehear.archive.records import Row
from rehear.phrasing import plural
from rehear.reports.case_list import mistakes_first
from rehear.reports.comparison import Comparison, MultiComparison
from rehear.reports.mismatches import mismatches
from rehear.reports.numbers import rate
from rehear.reports.report import Report
from rehear.reports.review_wording import review_findings, review_lines, review_sentence
from rehear.reports.run import Run
from rehear.reports.text import multi_comparison as multi
from rehear.reports.text.comparison import changed_cases, comparison_rows, failure_sentences, margin_sentence
from rehear.reports.text.contract import cohort_rows
from rehear.reports.text.found import FOUND_ALIGNMENT, found_rows, label_rows, mistake_sides
from rehear.reports.text.graded import GradedTable, comparison_tables, graded_of, run_tables
from rehear.reports.text.layout import inert
from rehear.reports.text.summary import heading, resource_rows, rules_sentence, threshold_rows
from rehear.reports.wording import (
    cautions,
    certificate_sentence,
    contradiction_sentence,
    failure_sentence,
    held_out_sentence,
    percent,
    span,
    target_sentence,
)
from rehear.scoring.answer_key import AnswerKey
from rehear.scoring.stored import answer_key_of

OPENING = "<!-- rehear -->\n"
"""Starts every document, so that a bot can find its earlier comment."""

_ROWS = 20
_FIELDS, _TAGS = 3, 60
_CODE_LENGTH = 160
_CAUTIONS = 10
# A word that means nothing to Markdown, nor to GitHub's links, mentions, emoji and formulas.
_PLAIN_WORD = re.compile(r"->|(?!.*www\.)[A-Za-z0-9.,;%'()+?-]*:?", re.IGNORECASE)


def report_markdown(run: Run) -> str:
    report = run.reviewed_report()
    title, origin = heading(report)
    blocks = [
        f"## Evaluation of {prose(title)}",
        prose(origin),
        *(f"**{prose(sentence)}**" for sentence in filter(None, [contradiction_sentence(report)])),
        *_rules(report),
        *_cautions([report]),
        _headline(report),
        *_found(report),
        *_graded(run_tables(graded_of(report))),
    ]
    if report.contract and report.contract.cohorts:
        header, *cohorts = cohort_rows(report.contract)
        blocks.append(_listing("<>>>>>><", list(map(str, header)), cohorts[:_ROWS], len(cohorts)))
    if report.thresholds:
        blocks += [prose(certificate_sentence(report)), folded("Thresholds", table(">>>>>><", threshold_rows(report)))]
    blocks += map(prose, filter(None, [target_sentence(report), held_out_sentence(report), failure_sentence(report)]))
    blocks.append("\n".join(f"- {name}: {prose(text)}" for name, text in resource_rows(report)))
    return _document([*blocks, *_rows(run), *_review(report)])


def comparison_markdown(comparison: Comparison) -> str:
    blocks = [f"## Comparison of {prose(comparison.recipe)}: {plural(comparison.cases, f'{comparison.split} case')}"]
    if sentence := margin_sentence(comparison):
        blocks.append(f"**{prose(sentence)}**")
    if sentences := failure_sentences(comparison):
        blocks.append(" ".join(sentences))
    differences = [f"- Changed: {prose(difference)}" for difference in comparison.differences]
    blocks += [
        "\n".join(differences) or "The recipe, model and policy are the same.",
        *_rules(comparison.baseline.report),
        *_cautions([comparison.baseline.report, comparison.candidate.report]),
        table("<>>>><", comparison_rows(comparison)),
        *_graded(comparison_tables(comparison)),
    ]
    changes = heapq.nsmallest(_ROWS, comparison.changed, lambda change: change.worst_first)
    if changes:
        contract = comparison.baseline.report.contract is not None
        rows = [tuple(map(Code, cells)) for cells in changed_cases(changes, contract=contract)]
        listing = _listing("<<<", ("case", "before", "after"), rows, len(comparison.changed))
        blocks.append(folded(plural(len(comparison.changed), "changed case"), listing))
    elif not (comparison.newly_failed or comparison.mended):
        blocks.append("No case changed.")
    return _document(blocks)


def multi_comparison_markdown(many: MultiComparison) -> str:
    blocks = [f"## Comparison of {multi.heading(many)}"]
    if many.target_accuracy is not None:
        blocks += [f"### {multi.certified_title(many)}", table(multi.CERTIFIED_ALIGNMENT, multi.certified_rows(many))]
        for sentence in (multi.choice_sentence(many), *multi.gap_sentences(many)):
            pieces = enumerate(sentence.removesuffix(".").split("`"))
            blocks.append(" ".join(code(piece) if odd % 2 else prose(piece) for odd, piece in pieces).strip() + ".")
    if freeze := multi.freeze_command(many):
        blocks.append(f"To freeze the winner's policy: {code(freeze)}")
    blocks += [
        *_quoted(multi.run_cautions(many.reports)),
        f"### {prose(multi.tests_title(many))}",
        table(multi.TESTS_ALIGNMENT, multi.test_rows(many)),
        *("\n  - ".join([f"- {code(name)}", *map(prose, lines)]) for name, lines in multi.what_differs(many).items()),
        *map(prose, multi.test_sentences(many)),
    ]
    return _document(blocks)


class Code(str):
    """A table cell that is set as one code span."""


def code(text: str) -> str:
    """Any text as one code span on one line."""
    text = inert(text if len(text) <= _CODE_LENGTH else text[: _CODE_LENGTH - 3] + "...").replace("\n", "\\n")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if len(fence) > 1 else ""
    return f"{fence}{padding}{text}{padding}{fence}" if text.strip() else ""


def prose(text: str) -> str:
    """A sentence that may quote a case or a model. It must not start a line unless its first word is our own."""
    return " ".join(word if _PLAIN_WORD.fullmatch(word) else code(word) for word in text[:2000].split())


def table(alignment: str, rows: Iterable[Sequence[object]]) -> str:
    """The first row is the header. `alignment` has a < or a > for each column."""
    header, *body = (f"| {' | '.join(map(_cell, row))} |" for row in rows)
    return "\n".join([header, "".join("|---:" if side == ">" else "|---" for side in alignment) + "|", *body])


def folded(title: str, body: str) -> str:
    """A section that opens on a click. The title is HTML, and so must be our own words."""
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _cell(value: object) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return (code(value) if isinstance(value, Code) else prose(str(value))).replace("|", "\\|")


def _document(blocks: Iterable[str]) -> str:
    return OPENING + "\n\n".join(blocks) + "\n"


def _listing(alignment: str, header: Sequence[str], rows: Sequence[Sequence[object]], total: int) -> str:
    return table(alignment, [header, *rows]) + (f"\n\nAnd {total - len(rows):,} more." if total > len(rows) else "")


def _cautions(reports: Iterable[Report]) -> list[str]:
    return _quoted(list(dict.fromkeys(caution for report in reports for caution in cautions(report))))


def _quoted(found: list[str]) -> list[str]:
    more = [f"There are {len(found) - _CAUTIONS:,} more cautions."] if len(found) > _CAUTIONS else []
    return [f"> **Caution:** {prose(caution)}" for caution in found[:_CAUTIONS] + more]


def _headline(report: Report) -> str:
    rates = [
        ("Correct", report.correct, report.cases, report.accuracy_interval95),
        ("Ready", report.ready, report.cases, None),
        ("Ready and right", report.ready_correct, report.ready, report.ready_accuracy_interval95),
        ("Review", report.review, report.completed, report.review_rate_interval95),
        ("Failed", report.failed, report.cases, None),
    ]
    if report.contract:
        rates = [("Passed", report.correct, report.cases, report.accuracy_interval95)]
    rows = [
        (name, f"{part:,} of {whole:,}", percent(rate(part, whole)), span(bounds) if bounds else "")
        for name, part, whole, bounds in rates
    ]
    return table("<>>>", [("", "cases", "rate", "95% interval"), *rows])


def _rules(report: Report) -> list[str]:
    return [prose(sentence)] if (sentence := rules_sentence(report)) else []


def _found(report: Report) -> Iterator[str]:
    if rows := found_rows(report):
        yield table(FOUND_ALIGNMENT, rows)
    for path, field in [(path, field) for path, field in report.fields.items() if field.kind != "classes"][:_FIELDS]:
        if tags := [(Code(name), *figures[:5]) for name, *figures in label_rows(field)]:
            header = (Code(path), "cases", "precision", "recall", "F1", "review")
            title = f"{plural(len(tags), 'tag' if field.kind == 'set' else 'key')}, the weakest first"
            yield folded(title, _listing("<>>>>>", header, tags[:_TAGS], len(tags)))


def _graded(tables: Iterable[GradedTable]) -> Iterator[str]:
    for each in tables:
        yield from (f"**{each.title}**", table(each.alignment, each.rows), prose(" ".join(each.notes)))


def _rows(run: Run) -> Iterator[str]:
    """What only the rows hold: failed checks, metrics and each mistake. Like the headline, of the first repeat."""
    codes: Counter[str] = Counter()
    measured: Counter[str] = Counter()
    sums: dict[str, float] = {}

    def mistakes() -> Iterator[Row]:
        for row in (row for row in run.rows() if not row.repeat):
            codes.update({issue.code for issue in row.issues} | ({row.code} if row.code else set()))
            for name, value in row.metrics.items():
                if isinstance(value, int | float):
                    measured[name] += 1
                    sums[name] = sums.get(name, 0) + value
            if not row.correct:
                yield row

    worst = heapq.nsmallest(_ROWS, mistakes(), mistakes_first)
    if codes:
        counts = [(Code(name), codes[name]) for name in sorted(codes, key=lambda name: (-codes[name], name))[:_ROWS]]
        yield _listing("<>", ("failure", "cases"), counts, len(codes))
    if measured:
        means = [(Code(name), measured[name], f"{sums[name] / measured[name]:,.3f}") for name in sorted(sums)[:_ROWS]]
        yield _listing("<>>", ("metric", "cases", "mean"), means, len(measured))
    if worst:
        total = run.report.cases - run.report.correct
        key = answer_key_of(run.info.scorer)
        rows = [_mistake(row, key) for row in worst]
        if run.report.contract:
            listing = _listing("<<", ("case", "issues"), [(row[0], row[-1]) for row in rows], total)
            yield folded(plural(total, "failed case"), listing)
        else:
            listing = _listing("<<><<", ("case", "status", "confidence", "expected", "got"), rows, total)
            yield folded(f"{plural(total, 'mistake')}, the most confident first", listing)


def _review(report: Report) -> Iterator[str]:
    if not (review := report.human_review):
        return
    yield "### Human review"
    yield review_sentence(report, review, quote=code)
    if lines := review_lines(review):
        yield "\n".join(f"- {topic}: {figures}" for topic, figures in lines)
    for title, header, findings in review_findings(review):
        rows = [tuple(map(Code, finding)) for finding in findings[:_ROWS]]
        yield folded(title, _listing("<" * len(header), header, rows, len(findings)))


def _mistake(row: Row, key: AnswerKey | None) -> tuple[str, ...]:
    expected, got = mistake_sides(row, mismatches(row, key))
    issues = "; ".join(f"{issue.code}: {issue.detail}" for issue in row.issues)
    return (
        Code(row.id),
        row.status,
        "" if row.confidence is None else f"{row.confidence:.3f}",
        Code(expected),
        Code(issues or got),
    )
