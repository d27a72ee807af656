"""Each cause in words, with what mends it."""

import shlex
from typing import NamedTuple

from rehear.phrasing import plural
from rehear.reports.report import Cause, CauseCode, CauseExample, Report


class CauseWords(NamedTuple):
    reason: str
    """Why there is no certificate."""
    finding: str
    mend: str
    hint: str = ""
    """Takes the place of `mend` when the example has found something."""
    condition: str = ""
    """When it is right to take the cause's rule. That advice then takes the place of `mend`."""


_REPLAY = "replay the run with --cases FILE, which is free"
_RELABEL = f"Correct the labels, and {_REPLAY}."
_REUSE = "evaluate again with --reuse RUN"
_REGROUP = f"Give unrelated cases no family, and {_REPLAY}."

CAUSES: dict[CauseCode, CauseWords] = {
    "failed": CauseWords(
        "cases failed", "{cases} gave no answer.", f"Mend the cause, and {_REUSE}, to pay only for those."
    ),
    "swallowed": CauseWords(
        "calls failed, and the recipe went on without them",
        "{cases} went wrong after a call had failed.",
        f"Mend the cause, and {_REUSE}, to make only those calls again.",
    ),
    "unjudged": CauseWords(
        "the judge failed",
        "The judge gave no verdict on {cases}, which count as wrong.",
        f"Mend the cause, and {_REUSE}, to ask it only about those.",
    ),
    "no-confidence": CauseWords(
        "answers have no confidence",
        "The application gave no confidence in {cases}, which can only go to review.",
        "Return a (label, confidence) pair, or say where the answer holds it with --confidence PATH.",
        "If {found} is the confidence, evaluate again with --confidence {found}. --reuse RUN keeps the answers.",
    ),
    "never-ready": CauseWords(
        "no case goes through at any threshold",
        "At every threshold that was tried, {cases} stayed in review.",
        "A result goes through only if its status is ready: see what sets it, other than the confidence.",
    ),
    "missing-path": CauseWords(
        "the answers lack an expected path",
        "No result has the expected path {path!r}, so {cases} counted as wrong.",
        "Is the field spelt as the application spells it? --expected PATH=COLUMN names it.",
        "The label is at {found}: name that path, as with --expected {found}=COLUMN.",
    ),
    "missing-family": CauseWords(
        "cases with no family count as one",
        "The family of {cases} looks like a missing value, yet it ties them into one piece of evidence.",
        _REGROUP,
    ),
    "large-family": CauseWords(
        "one family outweighs the rest",
        "One family holds {cases}, which count as little more than one piece of evidence.",
        f"If they belong together, add cases from other families. {_REGROUP}",
    ),
    "learnt": CauseWords(
        "the model was fitted on these cases",
        "The model had learnt from {cases}, or from their families. They flatter the figures, and do not count towards "
        "a certificate or a held-out result.",
        "Cases that it has not seen do, as in the other splits of `rehear split --train 0.5`.",
    ),
    "seldom-found": CauseWords(
        "the answers find nothing, and are right only where there is nothing to find",
        "The answers at {path!r} hold {found.correct:,} of the {found.labelled:,} values in the labels.",
        "Accuracy hides that, since it also counts {found.both_empty:,} right answers that are empty. Go by recall.",
    ),
    "type": CauseWords(
        "answers differ from their labels only in type",
        "In {cases}, {path!r} differs from its label only in type.",
        f"In a table, --json-column COLUMN reads each label as JSON, and --null TEXT names null. {_RELABEL}",
    ),
    "spacing": CauseWords(
        "answers differ from their labels only in spacing",
        "In {cases}, {path!r} differs from its label only in spacing or Unicode form.",
        f"Both must be spelt alike. {_RELABEL}",
        condition="If that means nothing",
    ),
    "letter-case": CauseWords(
        "answers differ from their labels only in letter case",
        "In {cases}, {path!r} differs from its label only in letter case.",
        f"Both must be spelt alike. {_RELABEL}",
        condition="If that means nothing",
    ),
    "order": CauseWords(
        "answers differ from their labels only in order",
        "In {cases}, {path!r} differs from its label only in order.",
        f"If order means nothing, both must be sorted, as a black box's set is. {_RELABEL}",
        condition="If order means nothing",
    ),
    "wrapping": CauseWords(
        "answers differ from their labels only in their wrapping",
        "In {cases}, {path!r} differs from its label only in a list, an object, quotes or a full stop around it.",
        "Make both the bare value, or point into the list or the object, as in --expected label.0=COLUMN.",
        condition="If both are sets",
    ),
    "accepted-answers": CauseWords(
        "labels are lists that hold the answer",
        "In {cases}, the label for {path!r} is a list that holds the answer.",
        f"To accept any of several answers, write them as a JSON list, for --match PATH=any. {_RELABEL}",
        condition="If any one of them is right",
    ),
    "joined": CauseWords(
        "lists are compared with texts that spell them out",
        "In {cases}, {path!r} and its label hold the same items, but one is a list and the other is text.",
        f"In a table, write every label as a JSON list, even of one item. {_RELABEL}",
        condition="If both are sets",
    ),
    "assertion": CauseWords(
        "labels are assertions, which are not read",
        "In {cases}, the label for {path!r} starts like a Promptfoo assertion. Prefixes such as equals: and "
        "icontains: are not read: the whole cell is the label.",
        "Score them by a function of your own, with `rehear replay RUN --match PATH=FILE.py:NAME`. Or leave only the "
        f"expected answer in the cell. {_RELABEL}",
    ),
}


def cause_sentence(report: Report, cause: Cause) -> str:
    words, example = CAUSES[cause.code], cause.example
    found = field.found if (field := report.fields.get(cause.path or "")) else None
    cases = f"{cause.cases:,} of {plural(report.cases, 'case')}"
    finding = words.finding.format(cases=cases, path=cause.path, found=found)
    mend = (
        words.hint.format(found=example.found)
        if words.hint and example and example.found
        else words.mend.format(found=found)
    )
    if cause.rule:
        which = "its development run" if report.evidence.split == "held-out" else "the run"
        flag = shlex.quote(f"{cause.path}={cause.rule}")
        mend = f"{words.condition}, score {which} again, for free: `rehear replay RUN --match {flag}`."
    if report.evidence.split == "held-out":  # Its labels are frozen.
        mend = mend.replace(_REPLAY, _REUSE)
    if report.evidence.log:
        mend = "" if cause.code == "no-confidence" else mend.replace(_REPLAY, "certify the log again")
    return " ".join(filter(None, [finding, _example_sentence(cause.code, example) if example else None, mend]))


def _example_sentence(code: CauseCode, example: CauseExample) -> str:
    if code in ("missing-family", "large-family"):
        return f"It is called {example.found!r}."
    if example.answer is None:
        return f"For example, case {example.case!r}: {(example.found or '').rstrip('.')}."
    wanted = "" if example.label is None else f" for the label {example.label}"
    return f"For example, case {example.case!r} gave {example.answer}{wanted}."
