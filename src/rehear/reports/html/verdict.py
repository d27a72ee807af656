"""The answer to "can I ship this, at what threshold, and how sure are we?", in a headline and a few sentences."""

from typing import Literal, NamedTuple

from rehear.phrasing import plural
from rehear.reports.report import HeldOut, Report, ThresholdRow
from rehear.reports.text.graded import baselines_sentence, graded_of, unbeaten
from rehear.reports.wording import (
    CONTRACT_LIMITS,
    UNLABELLED,
    certificate_sentence,
    contradiction_sentence,
    held_out_sentence,
    number,
    percent,
    policy_phrase,
    span,
    target_sentence,
    unrepeatable_sentence,
)


class Headline(NamedTuple):
    tone: Literal["good", "measured", "open", "bad"]
    """`measured` leaves the decision to the reader, and `open` to more evidence."""
    headline: str
    reasons: list[str]


def run_verdict(report: Report) -> Headline:
    """Whatever makes a run unfit as evidence takes the headline from what it measured."""
    found = _measurement(report)
    if sentence := contradiction_sentence(report):
        found = Headline("bad", "Not yet: people's verdicts contradict the judge's certificate", [sentence])
    reasons = found.reasons
    if found.tone != "bad" and (cause := next((each for each in report.causes if each.code == "seldom-found"), None)):
        recall = percent(report.fields[cause.path or ""].micro_recall)
        found = Headline("bad", f"Not yet: recall at {cause.path} is {recall}", reasons)
    if report.judge and (unjudged := report.judge.unjudged):
        found = Headline("bad", f"Not yet: the judge gave no verdict on {plural(unjudged, 'case')}", reasons)
    if failed := report.repeats.failed if report.repeats else report.failed:
        whole = (
            plural(report.cases * report.repeats.repeats, "trial") if report.repeats else plural(report.cases, "case")
        )
        codes = ", ".join(f"{count:,} {code}" for code, count in report.errors.items()) or "in later repeats"
        reasons = [f"{failed:,} of {whole} gave no answer ({codes}). Fix the cause, and evaluate again.", *reasons]
        found = Headline("bad", f"Not yet: {failed:,} of {whole} failed", reasons)
    if sentence := unrepeatable_sentence(report):
        reasons = [sentence, _measured(report)]
        found = Headline("bad", "Not yet: the recording does not repeat the run", reasons)
    if report.held_out and report.held_out.model_changed:
        found = Headline("bad", "Not yet: the policy was chosen on another model", reasons)
    if report.evidence.imported and found.tone == "good":
        found = found._replace(tone="open")
    if report.evidence.source_mode == "fixture" and not report.evidence.imported and report.passed:
        are = "may be" if report.evidence.converted and report.evidence.converted.source_unknown else "are"
        found = Headline("open", f"Not evidence for shipping: the responses {are} fixtures", reasons)
    return found


def _measurement(report: Report) -> Headline:
    if not (report.labelled or report.certification):
        return Headline("open", "No labels, so nothing here is known to be right", [UNLABELLED])
    if report.contract:
        return _lists(report)
    found = _held_out(report, report.held_out) if report.held_out else _development(report)
    if report.judge and found.tone != "bad" and (report.held_out or report.certified_policy):
        return found._replace(headline=f"{found.headline}, according to a judge")
    return found


def own_row(report: Report) -> ThresholdRow | None:
    """The row of the threshold table that is this very run. There is none if it had more than one threshold."""
    if report.evidence.policy.finer_thresholds:
        return None
    counts = report.min_confidence, report.ready, report.ready - report.ready_correct
    rows = report.thresholds
    return next((row for row in rows if (row.min_confidence, row.ready_cases, row.wrong_ready_cases) == counts), None)


def own_policy_phrase(report: Report) -> str:
    policy, grid = report.evidence.policy, {row.min_confidence for row in report.thresholds}
    phrase = policy_phrase(policy, report.min_confidence)
    differs = policy.min_confidence is None and not policy.finer_thresholds and not own_row(report)
    return f"{phrase}, or a case's own" if differs and report.min_confidence in grid else phrase


def _development(report: Report) -> Headline:
    if (certification := report.certification) is None:
        advice = "These are development cases: test on held-out ones before you ship."
        return Headline("open", "There is no threshold to certify", [_measured(report), advice])
    target = f"{certification.target_accuracy * 100:g}%"
    if (policy := report.certified_policy) is None:
        tone: Literal["open", "bad"] = "bad" if certification.status == "not-accurate-enough" else "open"
        return Headline(
            tone, f"Not yet: no threshold is certified for {target} accuracy", [certificate_sentence(report)]
        )
    name, promise = "A policy", certificate_sentence(report)
    if (only := policy.only_threshold) is not None:
        name, promise = f"Threshold {number(only)}", promise.removeprefix(f"Certified threshold: {number(only)}. ")
    advice = "Before you ship, test the frozen policy on held-out cases."
    if report.evidence.log:
        advice = "That needs the labelled rows to be a random sample, and the model not to have been trained on them."
    if (used := own_policy_phrase(report)) != policy_phrase(policy):
        how = "in jev-recipes at that threshold" if report.evidence.converted else "with `--target-accuracy`"
        advice = f"This run used {used}: replay it {how} to freeze the certified policy. {advice}"
    return Headline("good", f"{name} is certified for {target} accuracy", [promise, advice])


def _held_out(report: Report, held_out: HeldOut) -> Headline:
    look = [sentence] if (sentence := held_out_sentence(report)) else []
    fresh = held_out.fresh
    if not fresh.cases:
        return Headline("bad", "Not fresh evidence: every held-out case was seen before", [*look, _measured(report)])
    cases = "fresh held-out cases" if held_out.seen_cases else "held-out cases"
    if fresh.ready_accuracy_interval95 is None:
        return Headline("bad", f"Not yet: none of the {cases} went through", [_measured(report), *look])
    headline = f"On {cases}, {percent(fresh.ready_accuracy)} of what goes through is right"
    if promise := target_sentence(report):
        reasons = [promise, *look] if held_out.seen_cases else [_measured(report), promise, *look]
        if held_out.target == "missed":
            return Headline("bad", f"Not yet: the {cases} miss the certified accuracy", reasons)
        return Headline("good" if held_out.target == "confirmed" else "measured", headline, reasons)
    # The threshold was not chosen for any accuracy, so the reader must set the bar.
    advice = (
        f"Ship it with {own_policy_phrase(report)} if {percent(fresh.ready_accuracy_interval95[0])}, "
        "the low end of the interval, is good enough and production traffic is like these cases."
    )
    return Headline(
        "open" if held_out.seen_cases else "measured",
        headline,
        [advice, *look] if held_out.seen_cases else [_measured(report), advice, *look],
    )


def _lists(report: Report) -> Headline:
    reasons = [
        f"That is {percent(report.accuracy)} (95% interval {span(report.accuracy_interval95)}). "
        f"{CONTRACT_LIMITS} `rehear review` records what a person makes of it.",
        *filter(None, [held_out_sentence(report)]),
    ]
    headline = f"{report.correct:,} of {plural(report.cases, 'list')} passed every check"
    if graded := graded_of(report):
        reasons += baselines_sentence(graded)
        if unbeaten(graded):
            return Headline("bad", f"{headline}, and a baseline that needs no model does as well", reasons)
    return Headline("good" if report.correct == report.cases else "bad", headline, reasons)


def _measured(report: Report) -> str:
    if not report.ready:
        return f"None of the {plural(report.cases, 'case')} goes through without review."
    return (
        f"{report.ready:,} of {plural(report.cases, 'case')} go through without review, and {report.ready_correct:,} "
        f"of those are right (95% interval {span(report.ready_accuracy_interval95)})."
    )
