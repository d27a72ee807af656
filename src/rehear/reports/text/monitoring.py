"""What `monitor` finds, in the words that the terminal, Markdown and the page share."""

from collections.abc import Iterator

from rehear.phrasing import plural
from rehear.reports.monitoring import Monitoring, PromiseStanding
from rehear.reports.numbers import rate
from rehear.reports.text.layout import paragraph, table
from rehear.reports.wording import percent, span

PROMISE_ALIGNMENT, PERIOD_ALIGNMENT = "<<>>>>", "<>>>>>"
SIGNALS = "Reasons to look, which say nothing of accuracy"
_CAUTIONS = 10


def headline(found: Monitoring) -> str:
    if found.status == "broken":
        return f"Broken since about {found.since}"
    return f"Holding, as of {found.audited_up_to}" if found.status == "holding" else "Not enough evidence yet"


def reasons(found: Monitoring) -> Iterator[str]:
    for promise in found.promises:
        if promise.status == "broken":
            since = "then" if promise.since == found.since else f"about {promise.since}"
            yield (
                f"The promise was {_promised(promise)}. Of the sampled decisions since {since}, "
                f"{percent(promise.accuracy_since)} are right. The alarm came at number {promise.alarm_at:,}."
            )
    if found.status == "holding":
        yield f"The latest sampled decisions show at least {', and '.join(map(_promised, found.promises))}."
    elif found.status == "not-enough-evidence" and not found.promises[0].sampled:
        yield "Only the labels of a random sample can give a verdict. Draw one with `rehear sample`."
    elif found.status == "not-enough-evidence":
        advice = "Until a sampled decision has a label, it counts against holding." if found.unlabelled else ""
        yield f"The labels do not show that the policy is holding, nor that it is broken. {advice or 'Sample more.'}"
    if found.audited_up_to and found.ready_since_sample:
        yield f"{plural(found.ready_since_sample, 'decision')} went through after the last sample."


def _promised(promise: PromiseStanding) -> str:
    return f"{promise.target_accuracy * 100:g}% right" + (f" for {promise.label}" if promise.label else "")


def traffic_sentence(found: Monitoring) -> str:
    failed = f", and {found.failed:,} failed" if found.failed else ""
    through = f"Of them, {found.ready:,} went through ({percent(rate(found.ready, found.decisions))}){failed}."
    return f"The log {found.source} holds {plural(found.decisions, 'decision')} at {found.policy}. {through}"


def unsampled_sentence(found: Monitoring) -> str | None:
    apart = found.unsampled
    parts = [
        apart.ready and f"{apart.ready:,} that went through unsampled, of which {apart.ready_wrong:,} were wrong",
        apart.review and f"{apart.review:,} that did not go through",
    ]
    listed = ", and of ".join(part for part in parts if part)
    return f"Kept apart from the verdict: the labels of {listed}." if listed else None


def cautions(found: Monitoring) -> list[str]:
    more = len(found.cautions) - _CAUTIONS
    return found.cautions[-_CAUTIONS:] + ([f"There are {more:,} more; --json has them."] if more > 0 else [])


def promise_rows(found: Monitoring) -> list[tuple[object, ...]]:
    rows = (
        (
            _promised(each),
            each.status.replace("-", " "),
            each.sampled,
            each.wrong,
            each.unlabelled,
            percent(each.accuracy),
        )
        for each in found.promises
    )
    return [("promise", "standing", "sampled", "wrong", "unlabelled", "accuracy of all"), *rows]


def period_rows(found: Monitoring) -> list[tuple[object, ...]]:
    rows = (
        (
            each.start,
            each.decisions,
            percent(each.review_rate),
            each.labelled,
            percent(each.accuracy),
            span(each.accuracy_interval95),
        )
        for each in found.periods
    )
    return [("from", "decisions", "review rate", "labelled", "accuracy", "95% interval"), *rows]


def monitoring_text(found: Monitoring) -> list[str]:
    blocks = [
        paragraph(" ".join([f"{headline(found)}.", *reasons(found)])),
        table(PROMISE_ALIGNMENT, promise_rows(found)),
        paragraph(" ".join(filter(None, [traffic_sentence(found), unsampled_sentence(found)]))),
    ]
    if found.signals:
        blocks.append("\n".join([f"{SIGNALS}:", *(paragraph(f"- {signal.detail}") for signal in found.signals)]))
    return blocks + [paragraph(f"Caution: {caution}") for caution in cautions(found)]
