"""A check for the terminal, for a pull request and for a CI system's list of tests."""

from collections.abc import Sequence

from rehear.evidence.regression import Checked
from rehear.phrasing import plural
from rehear.reports.exports import junit, markdown
from rehear.reports.text.comparison import changed_cases
from rehear.reports.text.layout import section
from rehear.reports.wording import cautions, percent

_CASES = 20
_COMMENT_LENGTH = 60_000
"""GitHub refuses a comment of more than 65,536 characters."""

_STATUS = {
    "passed": "passed",
    "regressed": "REGRESSED",
    "needs-responses": "NEEDS NEW RESPONSES",
    "not-checked": "not checked",
    "code-unchanged": "code unchanged, answers not checked",
}
_NEXT_STEP = {
    "regressed": "If the change is intended, accept it with `rehear baseline`.",
    "needs-responses": "Run `rehear check` live to judge the change, and `rehear baseline` to record its responses.",
    "not-checked": "Run `rehear check` live for what was not checked.",
}


def verdict(results: Sequence[Checked]) -> str:
    unchecked = sum(checked.status in ("not-checked", "code-unchanged") for checked in results)
    failed = sum(checked.status in ("regressed", "needs-responses") for checked in results)
    checks = plural(len(results) - unchecked, "check")
    sentences = (
        [f"{failed:,} of {checks} failed." if failed else f"{checks} passed."] if unchecked < len(results) else []
    )
    return " ".join([*sentences, f"{plural(unchecked, 'application')} not checked."] if unchecked else sentences)


def next_steps(results: Sequence[Checked]) -> list[str]:
    return list(dict.fromkeys(_NEXT_STEP[checked.status] for checked in results if not checked.passed))


def _figures(checked: Checked) -> list[str]:
    if checked.comparison is None:
        return ["-"] * 4
    before, after = checked.comparison.baseline.report, checked.comparison.candidate.report
    pairs = [
        (percent(before.accuracy), percent(after.accuracy)),
        (percent(before.ready_accuracy), percent(after.ready_accuracy)),
        (percent(before.review_rate), percent(after.review_rate)),
        (f"{before.failed:,}", f"{after.failed:,}"),
    ]
    return [now if was == now else f"{was} to {now}" for was, now in pairs]


def check_text(checked: Checked) -> str:
    lines = [f"{checked.name}: {_STATUS[checked.status]}"]
    remarks = [*checked.problems, *checked.notes]
    if comparison := checked.comparison:
        lines[0] += " (accuracy {}, ready accuracy {}, review {}, failed {})".format(*_figures(checked))
        remarks += [f"Changed: {difference}" for difference in comparison.differences]
        remarks += [f"Caution: {caution}" for caution in cautions(comparison.baseline.report)]
    lines += [f"  {line}" for remark in remarks for line in remark.split("\n")]
    if checked.worse:
        title = f"  {plural(len(checked.worse), 'case')} got worse:"
        lines.append(section(title, "<<<", ("case", "before", "after"), changed_cases(checked.worse), _CASES))
    return "\n".join(lines)


def check_markdown(results: Sequence[Checked]) -> str:
    header = ("dataset", "check", "accuracy", "ready accuracy", "review rate", "failed")
    rows = [(markdown.Code(checked.name), _STATUS[checked.status], *_figures(checked)) for checked in results]
    blocks = [f"## rehear: {verdict(results)}", markdown.table("<<>>>>", [header, *rows]), *next_steps(results)]
    for checked in sorted(results, key=lambda checked: checked.passed):
        details = _details(checked)
        if sum(map(len, blocks + details)) > _COMMENT_LENGTH:
            blocks.append("The rest is left out; `rehear check` shows it.")
            break
        blocks += details
    return markdown.OPENING + "\n\n".join(blocks) + "\n"


def _details(checked: Checked) -> list[str]:
    comparison = checked.comparison
    findings = [f"- Finding: {markdown.prose(remark)}" for remark in (*checked.problems, *checked.notes)]
    changed = comparison and (comparison.changed or cautions(comparison.baseline.report))
    if not (findings or changed):
        return []
    blocks = [f"### {markdown.code(checked.name)}", "\n".join(findings)]
    if comparison:  # Without the marker and the title of a document of its own.
        blocks.append(markdown.comparison_markdown(comparison).partition("\n\n")[2].rstrip())
    return [block for block in blocks if block]


def check_suite(checked: Checked) -> junit.TestSuite:
    """A test for the gate and, if that failed, one for each case that got worse. An old mistake is no failure."""
    if checked.passed:
        verdicts = [junit.TestCase("no regression")]
    else:
        fault = junit.Problem("failure" if checked.comparison else "error", checked.status, "\n".join(checked.problems))
        verdicts = [junit.TestCase("no regression", fault)] + [
            junit.TestCase(case, junit.Problem("failure", "worse", f"was {before}; is now {after}"))
            for case, before, after in changed_cases(checked.worse)
        ]
    return junit.TestSuite(f"{checked.name}.check", lambda: verdicts)
