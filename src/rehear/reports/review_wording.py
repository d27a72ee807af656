"""Reviewers' findings in words and rows, shared by every renderer."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rehear.archive.judgements import ItemFinding, Judgement, LabelFinding
from rehear.phrasing import plural
from rehear.reports.human_review import AnswerReview, HumanReview, Tally
from rehear.reports.report import Report
from rehear.reports.text.layout import answer
from rehear.reports.wording import corrected_phrase

HELD_OUT_LABELS = (
    "These are held-out cases, so replay cannot correct their labels: the result stands as it was measured. "
    "Corrections are recorded, shown in reports and exported for later runs."
)


class Findings(NamedTuple):
    title: str
    header: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]


def review_sentence(report: Report, review: HumanReview, quote: Callable[[str], str] = str) -> str:
    """`quote` sets the names of the reviewers, which are the only words that are not our own."""
    sentences = []
    if review.last_at:
        who = ", ".join(map(quote, review.reviewers)) or "someone"
        sentences.append(
            f"{review.cases:,} of {plural(report.cases, 'case')} reviewed by {who}, last on {review.last_at[:10]}."
        )
    if review.labels and not report.labelled:
        sentences.append("`rehear review RUN --export FILE` writes the cases that now have a label.")
    elif review.labels and review.labels.corrected:
        advice = "To apply corrections, give the file of `rehear review RUN --export FILE` to `replay --cases`."
        sentences.append(HELD_OUT_LABELS if report.held_out else advice)
    if review.labels and review.labels.disputed:
        sentences.append(
            f"Reviewers disagree on {plural(review.labels.disputed, 'case')}: `rehear review RUN` shows them."
        )
    if review.answers:
        sentences += _sample_sentences(review.answers)
    if review.ignored_lines:
        sentences.append(f"Ignored in the review log: {plural(review.ignored_lines, 'line')}, torn or of another run.")
    return " ".join(sentences)


def _sample_sentences(answers: AnswerReview) -> Iterator[str]:
    yield f"The judge is checked on a random sample of {plural(answers.sampled, 'answer')}."
    if answers.unsure:
        yield f"Unsure among them: {answers.unsure:,}, counted as wrong in estimates and both ways in intervals."
    if answers.left_out:
        yield (
            f"Left out: {plural(answers.left_out, 'verdict')}, since only the unbroken start of the random order "
            "counts, in whole families. `rehear review RUN` opens at the first gap."
        )


def _answer_figures(answers: AnswerReview | None) -> dict[str, dict[str, str]]:
    if not answers or not answers.sampled:
        return {}
    return {
        "Judge": {"agrees with people": corrected_phrase(answers.agreement)},
        "Its mistakes": {
            "accepted a wrong answer": f"{answers.wrongly_accepted:,}",
            "rejected a right answer": f"{answers.wrongly_rejected:,}",
        },
        "Corrected": {
            "accuracy": corrected_phrase(answers.accuracy),
            "ready accuracy": corrected_phrase(answers.ready_accuracy),
        },
    }


def review_figures(review: HumanReview) -> dict[str, dict[str, str]]:
    """By topic, so that a mistake of identity is never read as a matter of taste."""
    if labels := review.labels:
        names = ("confirmed", "corrected", "unsure", "disputed")
        return {"Labels": {name: f"{getattr(labels, name):,}" for name in names}} | _answer_figures(review.answers)
    if not (lists := review.lists):
        return _answer_figures(review.answers)
    identity = {name: _share(Tally(count, sum(lists.identity.values()))) for name, count in lists.identity.items()}
    return {
        "Identity": {
            "exist, as described": identity["correct"],
            "described wrongly": identity["misdescribed"],
            "do not exist": identity["nonexistent"],
        },
        "Taste": {"fit": _share(lists.fits), "usefully unfamiliar": _share(lists.unfamiliar)},
        "Playback": {"previews work": _share(lists.preview), "exported tracks work": _share(lists.exported)},
    }


def review_lines(review: HumanReview) -> list[tuple[str, str]]:
    """Each topic, with its figures on one line."""
    return [(topic, "; ".join(map(": ".join, figures.items()))) for topic, figures in review_figures(review).items()]


def review_findings(review: HumanReview) -> list[Findings]:
    titles = ("Corrections and doubts", "Identity mistakes", "Poor fits", "Playback faults", "Notes")
    rows: dict[str, list[tuple[str, ...]]] = {title: [] for title in titles}
    for judgement in review.judgements:
        for title, what in list(_remarks(judgement)) or ([("Notes", _name(judgement))] if judgement.note else []):
            rows[title].append((judgement.case_id, what, judgement.note, judgement.reviewer, judgement.at[:10]))
    found = [Findings(title, ("case", "finding", "note", "by", "on"), lines) for title, lines in rows.items()]
    if review.answers:
        faults = {True: "accepted a wrong answer", False: "rejected a right answer"}
        differing = [(each.case_id, faults[each.judge_accepted]) for each in review.answers.disagreements]
        found.insert(0, Findings("Where people differ from the judge", ("case", "the judge"), differing))
    if review.lists:
        served = [(each.case_id, each.interest, _share(each.served)) for each in review.lists.interests]
        found.append(Findings("Each interest", ("case", "interest", "served by"), served))
    return [findings for findings in found if findings.rows]


def _remarks(judgement: Judgement) -> Iterator[tuple[str, str]]:
    finding = judgement.finding
    if not isinstance(finding, ItemFinding):
        if isinstance(finding, LabelFinding) and finding.verdict == "corrected":
            yield "Corrections and doubts", f"{answer(finding.was, None)} should be {answer(finding.expected, None)}"
        elif finding.verdict == "unsure":
            yield "Corrections and doubts", "unsure" if isinstance(finding, LabelFinding) else "unsure of the answer"
        return
    if finding.identity == "nonexistent":
        yield "Identity mistakes", f"{finding.name}: does not exist"
        return
    faults = (
        (finding.identity == "misdescribed", "Identity mistakes", "described wrongly"),
        (finding.fits is False, "Poor fits", "does not fit"),
        (finding.preview is False, "Playback faults", "the preview fails"),
        (finding.exported is False, "Playback faults", "the exported track fails"),
    )
    yield from ((title, f"{finding.name}: {fault}") for found, title, fault in faults if found)


def _name(judgement: Judgement) -> str:
    finding = judgement.finding
    return finding.name if isinstance(finding, ItemFinding) else finding.verdict or ""


def _share(tally: Tally) -> str:
    return f"{tally.yes:,} of {tally.judged:,}" if tally.judged else "unjudged"
