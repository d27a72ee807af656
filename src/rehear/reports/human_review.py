"""What reviewers found, as figures. They are read beside a run's report, and never change its measurements."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from rehear.archive.judgements import Identity, ItemFinding, Judgement, LabelFinding, LabelVerdict, not_overruled
from rehear.jsonio import Record, same
from rehear.reports.numbers import Interval


class Tally(Record):
    yes: int = 0
    judged: int = 0

    @classmethod
    def of(cls, answers: Iterable[bool | None]) -> "Tally":
        given = [answer for answer in answers if answer is not None]
        return cls(sum(given), len(given))


class LabelReview(Record, kw_only=True):
    """Each case counts once, by its latest verdict."""

    confirmed: int
    corrected: int
    unsure: int
    disputed: int
    """Cases for which reviewers chose different labels, and which nobody has settled."""


class Interest(Record):
    case_id: str
    interest: str
    served: Tally


class ListReview(Record, kw_only=True):
    """Each reviewer's answer counts. A row that does not exist counts under `identity` alone."""

    identity: dict[Identity, int]
    fits: Tally
    interests: list[Interest]
    unfamiliar: Tally
    preview: Tally
    exported: Tally


class Corrected(Record):
    """An unsure verdict counts against the estimate and the interval's low end, and in favour of its high end."""

    estimate: float
    interval95: Interval


class Disagreement(Record):
    case_id: str
    judge_accepted: bool


class AnswerReview(Record, kw_only=True):
    """People's verdicts on the answers that a judge marked. Every figure rests on the fair sample alone."""

    sampled: int
    """Answers in the unbroken start of the random order."""
    unsure: int
    """Those of them that nobody could settle, or on which reviewers differ."""
    left_out: int
    """Answers with a verdict that are not in it."""
    agreement: Corrected | None = None
    wrongly_accepted: int = 0
    wrongly_rejected: int = 0
    accuracy: Corrected | None = None
    ready_accuracy: Corrected | None = None
    """At the run's threshold."""
    contradiction: Corrected | None = None
    """Ready accuracy at the certified threshold, if its whole interval lies below the certified accuracy."""
    disagreements: list[Disagreement] = []


class HumanReview(Record, kw_only=True):
    cases: int
    reviewers: list[str]
    last_at: str | None
    labels: LabelReview | None
    lists: ListReview | None
    ignored_lines: int
    """Lines of the log that are torn, or about another run."""
    judgements: list[Judgement]
    answers: AnswerReview | None = None


class Ruling(NamedTuple):
    """The latest verdict on a case's label."""

    judgement: Judgement
    verdict: LabelVerdict
    expected: dict[str, Any] | None
    disputed: bool


def rulings(judgements: Iterable[Judgement]) -> dict[str, Ruling]:
    found: dict[str, Ruling] = {}
    for judgement in not_overruled(judgements):
        if not (isinstance(finding := judgement.finding, LabelFinding) and finding.verdict):
            continue
        earlier = found.get(judgement.case_id)
        if earlier is None or earlier.verdict == "unsure":
            found[judgement.case_id] = Ruling(judgement, finding.verdict, finding.expected, False)
        elif finding.verdict != "unsure":  # One person's doubt does not undo another's verdict.
            disputed = earlier.disputed or not same(earlier.expected, finding.expected)
            found[judgement.case_id] = Ruling(judgement, finding.verdict, finding.expected, disputed)
    return found


def human_review(judgements: list[Judgement], ignored_lines: int) -> HumanReview:
    standing = [judgement for judgement in judgements if judgement.has_answers or judgement.note]
    answered = [judgement for judgement in standing if judgement.has_answers]
    return HumanReview(
        cases=len({judgement.case_id for judgement in answered}),
        reviewers=sorted({judgement.reviewer for judgement in standing}),
        last_at=max((judgement.at for judgement in standing), default=None),
        labels=_labels(rulings(answered)),
        lists=_lists([(each.case_id, each.finding) for each in answered if isinstance(each.finding, ItemFinding)]),
        ignored_lines=ignored_lines,
        judgements=standing,
    )


def _labels(ruled: dict[str, Ruling]) -> LabelReview | None:
    if not ruled:
        return None
    verdicts = Counter(ruling.verdict for ruling in ruled.values())
    return LabelReview(
        confirmed=verdicts["confirmed"],
        corrected=verdicts["corrected"],
        unsure=verdicts["unsure"],
        disputed=sum(ruling.disputed for ruling in ruled.values()),
    )


def _lists(findings: list[tuple[str, ItemFinding]]) -> ListReview | None:
    if not findings:
        return None
    identity: dict[Identity, int] = {"correct": 0, "misdescribed": 0, "nonexistent": 0}
    interests: defaultdict[tuple[str, str], list[bool]] = defaultdict(list)
    real = []
    for case_id, finding in findings:
        if finding.identity:
            identity[finding.identity] += 1
        if finding.identity != "nonexistent":
            real.append(finding)
            for interest, served in finding.interests.items():
                interests[case_id, interest].append(served)
    return ListReview(
        identity=identity,
        fits=Tally.of(finding.fits for finding in real),
        interests=[Interest(*key, Tally.of(answers)) for key, answers in sorted(interests.items())],
        unfamiliar=Tally.of(finding.unfamiliar for finding in real),
        preview=Tally.of(finding.preview for finding in real),
        exported=Tally.of(finding.exported for finding in real),
    )
