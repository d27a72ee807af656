"""Figures and findings in words, shared by every renderer."""

import shlex
from decimal import Decimal
from typing import Any

from rehear.archive.records import BudgetUse, Converted, LogFindings
from rehear.models.prices import EMBEDDED
from rehear.phrasing import plural, some
from rehear.policy import OTHERS, Policy, label_name
from rehear.reports.cause_wording import CAUSES, cause_sentence
from rehear.reports.human_review import AnswerReview, Corrected
from rehear.reports.numbers import Interval
from rehear.reports.report import Cause, CauseCode, Certification, JudgeFigures, PoolProgress, Report

CONTRACT_LIMITS = "A pass shows that a list keeps its contract. It does not show that the list is true or useful."
UNLABELLED = (
    "This run has no labels, so nothing in it is known to be right. Learn from its answers with `rehear fit RECIPE "
    "--from RUN`, label it with `rehear review RUN`, or add labels with `rehear replay RUN --cases FILE`."
)
_MAX_CAUSES = 8


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def span(interval: Interval | None) -> str:
    return "-" if interval is None else f"{interval[0]:.1%} to {interval[1]:.1%}"


def points(difference: float, interval: Interval | None) -> str:
    bounds = "" if interval is None else f" (95% interval {interval[0] * 100:+.1f} to {interval[1] * 100:+.1f})"
    return f"{difference * 100:+.1f} points{bounds}"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if abs(amount) >= 1 or not amount else f"${amount:.8f}".rstrip("0")


def corrected_phrase(found: Corrected | None) -> str:
    return "not sampled" if found is None else f"{percent(found.estimate)} (95% interval {span(found.interval95)})"


def _answer_review(report: Report) -> AnswerReview | None:
    return report.human_review.answers if report.human_review else None


def contradiction_sentence(report: Report) -> str | None:
    if not ((answers := _answer_review(report)) and answers.contradiction):
        return None
    return (
        "People's verdicts contradict the certificate, so do not ship: by them, what the certified threshold lets "
        f"through has an accuracy of {corrected_phrase(answers.contradiction)}. Mend the rubric or the judge."
    )


def _rests_on_judge(report: Report) -> str:
    if not report.judge:
        return ""
    contradicted = " People's verdicts contradict it." if contradiction_sentence(report) else ""
    return f" This rests on a judge: right means that {report.judge.model} said so.{contradicted}"


def _judge_caution(report: Report, judge: JudgeFigures) -> str:
    opening = f"The judge {judge.model} said which answers are right, and it can be wrong."
    if not ((answers := _answer_review(report)) and answers.sampled):
        return f"{opening} To measure it and correct these figures, give your own verdicts with rehear review RUN."
    return (
        f"{opening} Corrected by people's verdicts on {plural(answers.sampled, 'answer')}, accuracy is "
        f"{corrected_phrase(answers.accuracy)}, and ready accuracy at this run's threshold is "
        f"{corrected_phrase(answers.ready_accuracy)}."
    )


def number(threshold: float) -> str:
    """A threshold in full. Rounded, one that is close to 1 would be another policy."""
    return format(Decimal(repr(threshold)).normalize(), "f")


def policy_phrase(policy: Policy, default: float | None = None) -> str:
    shared = default if policy.min_confidence is None else policy.min_confidence
    if shared is None:
        return "no threshold"
    parts = [f"{gate} {number(threshold)}" for gate, threshold in policy.gates.items()]
    parts += [f"others {number(shared)}"] if parts and shared < 1 else []
    phrase = f"gates {', '.join(parts)}" if parts else f"threshold {number(shared)}"
    floors = {"other labels" if label == OTHERS else label: floor for label, floor in policy.labels.items()}
    labels = [f"{label} {'always reviewed' if floor is None else number(floor)}" for label, floor in floors.items()]
    return f"{phrase} ({', '.join(labels)})" if labels else phrase


def _target(share: float) -> str:
    return f"{share * 100:g}%"


def _certified_sentence(report: Report, policy: Policy, found: Certification) -> str:
    only = policy.only_threshold
    opening = f"Certified policy: {policy_phrase(policy)}" if only is None else f"Certified threshold: {number(only)}"
    promises = [f"at least {_target(found.target_accuracy)} of the decisions that it lets through are right"]
    promises += [
        f"so are {_target(each.target_accuracy)} of those for {each.label}"
        for each in found.labels
        if each.status == "certified"
    ]
    promises += [f"at most {_target(found.max_review_rate)} of all need a person"] if found.max_review_rate else []
    among = f" That allows for its being the best of {found.among} runs." if found.among > 1 else ""
    mistakes = "" if found.pool else f", with {plural(found.wrong, 'mistake')}"
    return (
        f"{opening}. With 95% confidence, {', and '.join(promises)}, if production traffic is drawn like these cases."
        f"{among} Here it lets through {found.ready:,} of {report.cases:,} ({percent(found.ready / report.cases)})"
        f"{mistakes}.{_uncertified_labels(found)}{_rests_on_judge(report)}"
    )


def _uncertified_labels(found: Certification) -> str:
    return "".join(
        f" Every {each.label} goes to review, since {_target(each.target_accuracy)} cannot be certified for it: "
        + (
            f"it needs about {each.more_cases:,} more cases that get this answer."
            if each.more_cases
            else "on these cases it is not accurate enough."
        )
        for each in found.labels
        if each.status != "certified"
    )


def pool_sentence(policy: Policy | None, found: Certification, cases: int) -> str:
    progress = found.pool or PoolProgress(0, 0, "label")
    shown = "no threshold is certified"
    if policy:
        shown = f"{policy_phrase(policy)} is certified, which automates {percent(found.ready / cases)} of these cases,"
    advice = {
        "label": "More labels should help, and you may stop at any time.",
        "little-to-gain": "Stop here: more labels would gain little.",
        "not-accurate-enough": "Stop here: even the confident answers are not right often enough.",
        "pool-used-up": "No case is left that would help. A larger pool might.",
    }[progress.advice]
    labels = f"{plural(progress.labels, 'label')} ({progress.wrong:,} wrong or unsure)"
    return f"After {labels}, {shown} for {_target(found.target_accuracy)} accuracy. {advice}"


def under_target_sentence(report: Report) -> str | None:
    labels = (each for field in report.fields.values() for each in field.labels)
    # Of a label that is all there is, the headline has spoken.
    under = [each for each in labels if each.under_target and each.ready != report.ready]
    if not under:
        return None
    under.sort(key=lambda each: each.ready_accuracy or 0)
    named = [f"{label_name(each.label)} ({percent(each.ready_accuracy)} of {each.ready:,})" for each in under]
    return (
        f"Under this run's policy, ready accuracy is shown to be under the target for {plural(len(under), 'label')}: "
        f"{some(named, 5)}. A certificate is about all labels together, except those given a target of their own, "
        "as with replay's --target-accuracy LABEL=TARGET."
    )


def certificate_sentence(report: Report) -> str:
    if (certification := report.certification) is None:
        return "This run has no threshold search." if report.labelled else UNLABELLED
    if policy := report.certified_policy:
        return _certified_sentence(report, policy, certification)
    target = _target(certification.target_accuracy)
    if certification.pool:
        sentence = pool_sentence(None, certification, report.cases)
        return f"{sentence} To label cases: rehear review RUN --target-accuracy {certification.target_accuracy:g}."
    if certification.status == "over-capacity":
        return (
            f"No threshold is shown to keep the review rate within {_target(certification.max_review_rate or 0)}. "
            "Cases that fail, or that the recipe always sends to review, count towards it. Allow more, or add cases."
        )
    if report.evidence.log and report.evidence.log.probability_of is not None:
        why = "the confidence seems to be the probability of one class. Mend that before you judge the model"
    elif certification.status == "too-few-cases":
        why = _too_few(report, certification.more_cases)
    elif code := _blamed(report):
        why = f"{CAUSES[code].reason}. Mend that before you judge the model"
    else:
        why = "on these cases the model is not accurate enough. Improve it, or lower --target-accuracy"
    whose = " of the other labels, which must meet it by themselves" if certification.labels else ""
    sentence = f"No threshold can be certified for {target} accuracy{whose}: {why}.{_uncertified_labels(certification)}"
    if (observed := certification.observed_min_confidence) is not None:
        sentence += f" Exploratory only: {number(observed)} reached {target} on these very cases"
        sentence += ", and may well miss it on new ones."
    return sentence


def _blamed(report: Report) -> CauseCode | None:
    status = report.certification and report.certification.status
    if not report.causes and status == "not-accurate-enough":
        return next((cause.code for cause in _first_causes(report)), None)
    return next((cause.code for cause in report.causes if cause.code == status), None)


def _too_few(report: Report, more: int | None) -> str:
    why, where = "there are too few cases", ""
    if report.families < report.cases:
        families = "one family" if report.families == 1 else f"{report.families:,} families"
        why, where = f"{why}, since the {report.cases:,} here count as {families}", " in new families"
    if more is None:
        return f"{why}. They cannot tell how good the model is: add more{where}"
    return f"{why}. About {more:,} more like these{where} would probably do"


def refusal_sentence(report: Report) -> str:
    """Why no threshold can be had, for a reader who does not see the report's cautions."""
    code = _blamed(report)
    blamed = [cause_sentence(report, cause) for cause in report.causes if cause.code == code]
    return unrepeatable_sentence(report) or " ".join([certificate_sentence(report), *blamed[:1], *_gaps(report)])


def _gaps(report: Report) -> list[str]:
    """What the recording lacks, so that the search could not try every policy."""
    found = []
    unknown = [row.min_confidence for row in report.thresholds if row.unknown_cases]
    if unknown and not report.evidence.converted:
        found.append(
            f"Outcomes are unknown at thresholds from {number(unknown[0])} to {number(unknown[-1])}: "
            "there the recipe makes requests that this run never recorded. "
            "To record them, evaluate again with --min-confidence 1 and --reuse RUN."
        )
    if failures_behind_gates(report):
        found.append(
            f"{plural(report.usage.failed_requests, 'request')} failed, some of them behind a gate. Any policy that "
            "needs those is counted as failing there. Evaluate again with --reuse RUN, which asks only for them."
        )
    return found


def failures_behind_gates(report: Report) -> bool:
    return any(row.failed_cases > report.failed for row in report.thresholds) and bool(report.usage.failed_requests)


def failure_sentence(report: Report) -> str | None:
    return next((cause_sentence(report, cause) for cause in report.causes if cause.code == "failed"), None)


def held_out_sentence(report: Report) -> str | None:
    if (held_out := report.held_out) is None or held_out.look is None:
        return None
    sentence = f"This is look {held_out.look} at these held-out cases."
    if not held_out.seen_cases:
        return f"{sentence} None was seen under another policy, recipe or model."
    fresh = held_out.fresh
    sentence += f" {held_out.seen_cases:,} of them had been seen under another policy, recipe or model"
    sentence += ", or learnt from" if any(cause.code == "learnt" for cause in report.causes) else ""
    if not fresh.cases:
        return f"{sentence}, so this run is not fresh evidence. Label new held-out cases."
    return (
        f"{sentence}. On the {plural(fresh.cases, 'fresh case')}, {fresh.ready_correct:,} of {fresh.ready:,} ready "
        f"decisions are right (95% interval {span(fresh.ready_accuracy_interval95)})."
    )


def target_sentence(report: Report) -> str | None:
    if (held_out := report.held_out) is None or held_out.target is None or held_out.target_accuracy is None:
        return None
    cases = "The fresh cases" if held_out.seen_cases else "These cases"
    finding = {
        "confirmed": "confirm it: their whole interval lies above it.",
        "consistent": "neither confirm nor contradict it: their interval includes it.",
        "missed": "contradict it: their whole interval lies below it, so do not ship. "
        "Are the two splits drawn from the same traffic?",
    }[held_out.target]
    if held_out.missed_labels:
        finding = f"contradict the stricter promise for {some(held_out.missed_labels, 5)}, so do not ship."
    if held_out.missed_review_rate:
        finding = "send more to a person than the review rate that was certified with it, so do not ship."
    promise = f"The threshold was certified for {held_out.target_accuracy * 100:g}% accuracy."
    return f"{promise} {cases} {finding}{_rests_on_judge(report)}"


def cost_phrase(report: Report) -> str:
    if report.cost is None:
        floor = "" if report.cost_at_least is None else f", at least {dollars(report.cost_at_least)}"
        return f"unknown{floor} ({report.cost_unknown})"
    estimated, spent = report.cost["estimated"], report.cost["spent"]
    if (recorded := report.cost.get("recorded", estimated)) != estimated:
        whole = "an unknown amount" if recorded is None else dollars(recorded)
        return f"{dollars(estimated)} under this policy; the recording cost {whole}"
    return dollars(estimated) + (f", of which {dollars(spent)} is new" if spent != estimated else "")


def prices_phrase(report: Report) -> str:
    return sources_phrase(report.cost.get("prices", [report.cost]) if report.cost else [])


def sources_phrase(prices: list[dict[str, Any]]) -> str:
    """Where some prices come from, each with its date. Empty if there are none to name."""
    paid = (price for price in prices if price["source"] != EMBEDDED)
    return "; ".join(dict.fromkeys(f"{price['source']}, as of {price['date']}" for price in paid))


def judge_phrase(judge: JudgeFigures) -> str:
    usage, cost = judge.usage, judge.cost
    reused = f" ({usage.reused_requests:,} reused)" if usage.reused_requests else ""
    price = f"costing {dollars(cost['estimated'])}" if cost else f"of unknown cost ({judge.cost_unknown})"
    return f"{judge.model}: {plural(usage.requests, 'more request')}{reused}, {price}"


def budget_phrase(budget: BudgetUse) -> str:
    if budget.unpriced_calls:
        return (
            f"the total is unknown: {plural(budget.unpriced_calls, 'call')} cannot be priced, so the limit of "
            f"{dollars(budget.dollars)} held only the others"
        )
    return f"at most {dollars(budget.committed)} of {dollars(budget.dollars)} used"


def unrepeatable_sentence(report: Report) -> str | None:
    if (found := report.unrepeatable) is None:
        return None
    opening = "This run cannot be repeated from its recording, so it has no threshold table and no certificate."
    if found.case is None:
        return f"{opening} {found.finding}"
    others = f" and {found.cases - 1:,} more" if found.cases > 1 else ""
    return (
        f"{opening} See case {found.case!r}{others}. {found.finding} A recipe must keep no cache or other state "
        "between cases, and get the time and random numbers through ctx.call."
    )


def _first_causes(report: Report) -> list[Cause]:
    """Format 1 stored none, but its figures show these."""
    causes = [
        Cause(code="missing-path", cases=min(field.absent, report.cases), path=path)
        for path, field in report.fields.items()
        if field.is_never_there
    ]
    if report.recipe == "black-box" and report.labelled and report.completed and report.reliability is None:
        causes.append(Cause(code="no-confidence", cases=report.completed))
    return causes


def log_cautions(log: LogFindings) -> list[str]:
    found = []
    if log.probability_of is not None:
        found.append(
            f"The confidence looks like the probability of the class {log.probability_of!r}, not that of whichever "
            "class was predicted, so the surest answers of the other class rank lowest. "
            f"If so, certify again with --probability-of {shlex.quote(log.probability_of)}."
        )
    for count, lacking, consequence in (
        (log.unlabelled, "label", "They are left out, so the figures hold only if rows were labelled at random."),
        (log.without_prediction, "prediction", "They count as wrong, and go to review."),
        (log.without_family, "family", "Each counts as a family of its own."),
    ):
        found += [f"Rows of the log with no {lacking}: {count:,}. {consequence}"] if count else []
    return found


def _converted_caution(report: Report, converted: Converted) -> str:
    """It names its run, since a comparison shows those of several."""
    found = [
        f"Run {report.evidence.run_id[:8]}, of {report.evidence.evaluated_at[:10]}, was made and scored by "
        f"{converted.name}. Its figures are worked out again from its rows, and hold for that package's recipe, not "
        "for rehear's of that name. rehear cannot replay it."
    ]
    if converted.source_unknown:
        found.append("It is a replay that does not say when its responses were had, or whether they are fixtures.")
    if report.held_out:
        found.append("It does not say whether these held-out cases had been seen before.")
    if converted.ungated_cases:
        found.append(
            f"The stored decisions of {plural(converted.ungated_cases, 'case')} do not follow from the confidences in "
            "their results, so only the thresholds that jev-recipes tried are known, and can be certified."
        )
    elif any(row.unknown_cases for row in report.thresholds):
        found.append(
            "At some thresholds that jev-recipes did not try, the rows do not show what the recipe would do: a case "
            "has several confidences, or one under all that were tried. Those thresholds cannot be certified."
        )
    return " ".join(found)


def _amendment_sentences(report: Report) -> list[str]:
    at_first = {amendment.kind: amendment.before for amendment in reversed(report.evidence.amendments)}
    sentences = {
        "recipe": "The recipe was changed after the responses were recorded.",
        "application": "The application has changed since these answers were recorded. They say nothing of it now.",
        "labels": "Labels were corrected after the responses were recorded.",
        "match": f"The rules were changed after the responses were recorded. At first: {at_first.get('match')}.",
    }
    return [sentence for kind, sentence in sentences.items() if kind in at_first]


def cautions(report: Report) -> list[str]:
    """What a reader must know before trusting the figures."""
    found = list(filter(None, [unrepeatable_sentence(report)]))
    converted = report.evidence.converted
    found += [_converted_caution(report, converted)] if converted else []
    if converted and converted.disagreements:
        found.append(
            f"The report stored in run {report.evidence.run_id[:8]} disagrees with its rows: "
            f"{some(converted.disagreements, 5)}."
        )
    found += log_cautions(report.evidence.log) if report.evidence.log else []
    if report.judge:
        found.append(_judge_caution(report, report.judge))
    if report.sampled_from:
        found.append(f"This is a sample: {report.cases:,} of {report.sampled_from:,} development cases.")
    if swallowed := report.swallowed:
        found.append(
            f"{plural(swallowed.calls, 'call')} failed in {plural(swallowed.cases, 'case')} where the recipe went on "
            f"without an answer. For example, case {swallowed.case!r}: {swallowed.error.rstrip('.')}. "
            + CAUSES["swallowed"].mend
        )
    if report.evidence.imported:
        found.append("These responses were imported. Only the capture says which model gave them, and to what prompt.")
    elif report.evidence.source_mode == "fixture" and not (converted and converted.source_unknown):
        found.append("These responses are fixtures. They show that the code runs, not how good a model is.")
    if (held_out := report.held_out) and held_out.model_changed:
        found.append(
            "The model changed between splits: the policy was chosen on "
            f"{', '.join(held_out.development_models) or 'an unnamed model'} "
            f"and measured on {', '.join(report.models)}. Pin a versioned model, and choose the policy again."
        )
    found += _amendment_sentences(report)
    if report.labelled and (review := report.human_review) and review.labels and (corrected := review.labels.corrected):
        found.append(f"Review has corrected {plural(corrected, 'label')}. These figures use the labels as they were.")
    # Failed cases and calls have sentences of their own.
    causes = [cause for cause in report.causes or _first_causes(report) if cause.code not in ("failed", "swallowed")]
    found += [cause_sentence(report, cause) for cause in causes[:_MAX_CAUSES]]
    if len(causes) > _MAX_CAUSES:
        found.append(f"report.json lists {plural(len(causes) - _MAX_CAUSES, 'more cause')}.")
    return found + _gaps(report)
