"""JUnit XML, which CI systems show as a list of tests."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple, TextIO
from xml.etree.ElementTree import Element, SubElement, tostring
from xml.sax.saxutils import quoteattr

from msgspec import UNSET

from rehear.archive.records import Row
from rehear.jsonio import dumps
from rehear.reports.figures import figures_of
from rehear.reports.mismatches import mismatch_sentence, mismatches
from rehear.reports.report import Mismatch
from rehear.reports.run import Run
from rehear.reports.text.layout import inert
from rehear.reports.wording import cautions, certificate_sentence, contradiction_sentence, failure_sentence
from rehear.scoring.answer_key import AnswerKey
from rehear.scoring.matchers import rules_phrase
from rehear.scoring.stored import answer_key_of

OPENING = '<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name="rehear">\n'

_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")


class Problem(NamedTuple):
    kind: Literal["failure", "error"]
    code: str
    message: str
    """Its first line is the summary."""


class TestCase(NamedTuple):
    """One `testcase`."""

    name: str
    fault: Problem | None = None
    seconds: float = 0.0
    properties: Mapping[str, object] = {}


class TestSuite(NamedTuple):
    name: str
    verdicts: Callable[[], Iterable[TestCase]]
    """Called twice, since the counts come first and no run is held in memory."""
    properties: Mapping[str, object] = {}


def run_suite(run: Run) -> TestSuite:
    """A test for each case: a wrong answer is a failure, and a case that gave no answer is an error."""
    report = run.reviewed_report()
    properties = {
        "runId": run.run_id,
        "model": report.model,
        "sourceMode": report.evidence.source_mode,
        "minConfidence": report.min_confidence,
        "accuracy": report.accuracy,
        "readyAccuracy": report.ready_accuracy,
        "reviewRate": report.review_rate,
        "match": rules_phrase(report.evidence.match) if report.evidence.match else None,
        **{
            f"fields.{path}.{name}": getattr(field, figure.attribute)
            for path, field in report.fields.items()
            for name, figure in figures_of(field).items()
        },
        "certificate": certificate_sentence(report) if report.certification else None,
        "caution": " ".join(filter(None, [contradiction_sentence(report), failure_sentence(report), *cautions(report)]))
        or None,
    }
    key, name = answer_key_of(run.info.scorer), f"{report.recipe}.{report.evidence.split}"
    return TestSuite(name, lambda: (_verdict(row, key) for row in run.rows()), properties)


def write_junit(suites: Iterable[TestSuite], file: TextIO) -> None:
    file.write(OPENING)
    for suite in suites:
        kinds: Counter[str | None] = Counter()
        seconds = 0.0
        for verdict in suite.verdicts():
            kinds[verdict.fault.kind if verdict.fault else None] += 1
            seconds += verdict.seconds
        file.write(
            f'<testsuite name={quoteattr(_text(suite.name))} tests="{kinds.total()}" failures="{kinds["failure"]}" '
            f'errors="{kinds["error"]}" skipped="0" time="{seconds:.3f}">\n'
        )
        file.writelines(map(_line, _properties(suite.properties)))
        file.writelines(_line(_testcase(verdict, suite.name)) for verdict in suite.verdicts())
        file.write("</testsuite>\n")
    file.write("</testsuites>\n")


def _verdict(row: Row, key: AnswerKey | None) -> TestCase:
    properties = {"status": row.status, "confidence": row.confidence}
    properties |= {f"metrics.{name}": value for name, value in row.metrics.items()}
    name = f"{row.id} [repeat {row.repeat + 1}]" if row.repeat else row.id
    return TestCase(name, _fault(row, key), row.duration_ms / 1000, properties)


def _fault(row: Row, key: AnswerKey | None) -> Problem | None:
    if row.error is not None:
        return Problem("error", row.code or "error", row.error)
    if row.correct:
        return None
    actual = row.actual or {}
    whole = [Mismatch(path, row.expected.get(path), actual.get(path, UNSET)) for path in row.wrong]
    lines = [f"{issue.code}: {issue.detail}" for issue in row.issues]
    lines += map(mismatch_sentence, mismatches(row, key) or whole)
    return Problem("failure", row.issues[0].code if row.issues else f"wrong-{row.status}", "\n".join(lines))


def _testcase(verdict: TestCase, suite: str) -> Element:
    element = Element("testcase", classname=_text(suite), name=_text(verdict.name), time=f"{verdict.seconds:.3f}")
    element.extend(_properties(verdict.properties))
    if fault := verdict.fault:
        message = _text(fault.message)
        SubElement(element, fault.kind, type=_text(fault.code), message=message.partition("\n")[0]).text = message
    return element


def _properties(values: Mapping[str, object]) -> list[Element]:
    element = Element("properties")
    for name, value in values.items():
        if value is not None:
            text = value if isinstance(value, str) else dumps(value).decode()
            SubElement(element, "property", name=_text(name), value=_text(text))
    return [element] if len(element) else []


def _line(element: Element) -> str:
    return tostring(element, encoding="unicode") + "\n"


def _text(text: str) -> str:
    """Spell out the characters that XML cannot hold even when they are escaped."""
    return _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], inert(text))
