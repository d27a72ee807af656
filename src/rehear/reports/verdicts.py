"""People's verdicts on the answers of a judged run: which cases they are asked about, and what a fair sample shows."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from rehear import stats
from rehear.archive.judgements import AnswerFinding, AnswerVerdict, Judgement, not_overruled
from rehear.archive.records import Row, RunInfo
from rehear.jsonio import digest, same
from rehear.policy import Policy
from rehear.reports.human_review import AnswerReview, Corrected, Disagreement
from rehear.reports.numbers import rounded, rounded_interval
from rehear.reports.report import Report
from rehear.scoring.matchers import Matchers
from rehear.stats.grid import Outcome


class JudgedPaths:
    def __init__(self, info: RunInfo) -> None:
        self._matchers = Matchers.restore(info.match)

    def of(self, row: Row) -> list[str]:
        """Those that were put to the judge. An answer that is absent, or is its label, leaves nothing to ask."""
        return [
            path
            for path, answer in (row.actual or {}).items()
            if self._matchers.at(path).is_judge and not same(answer, row.expected[path])
        ]

    def shown(self, row: Row) -> str | None:
        """A digest of what a person is asked about, or None if there is nothing."""
        sides = [[path, row.expected[path], (row.actual or {})[path]] for path in sorted(self.of(row))]
        return digest([row.input_hash, sides])[:16] if sides else None


def family_turn(row: Row) -> str:
    """A family's place in the sample's order. No outcome bears on it, and running again cannot deal another."""
    return digest(["verdicts", row.family, row.id if row.family is None else None])


def standing_verdicts(judgements: Iterable[Judgement]) -> dict[tuple[str, str], AnswerVerdict]:
    """By case and by what was shown. Doubt undoes nobody's verdict, but opposite verdicts leave the case unsure."""
    said: dict[tuple[str, str], set[AnswerVerdict]] = {}
    for judgement in not_overruled(judgements):
        if isinstance(finding := judgement.finding, AnswerFinding) and finding.verdict:
            said.setdefault((judgement.case_id, finding.shown), set()).add(finding.verdict)
    sure = {subject: verdicts - {"unsure"} for subject, verdicts in said.items()}
    return {subject: verdicts.pop() if len(verdicts) == 1 else "unsure" for subject, verdicts in sure.items()}


class _Tally:
    """Some cases, as `corrected_accuracy` takes them. An unsure one is wrong at worst, and right at best."""

    def __init__(self) -> None:
        self._judge: list[bool] = []
        self._families: list[str | None] = []
        self._worst: list[bool | None] = []
        self._best: list[bool | None] = []

    def add(self, family: str | None, judge: bool, people: AnswerVerdict | None) -> None:
        self._judge.append(judge)
        self._families.append(family)
        self._worst.append(people and people == "right")
        self._best.append(people and people != "wrong")

    def figures(self) -> Corrected | None:
        if all(verdict is None for verdict in self._worst):
            return None
        worst, best = (stats.corrected_accuracy(self._judge, at, self._families) for at in (self._worst, self._best))
        return Corrected(rounded(worst.value), rounded_interval((worst.low, best.high)) or (0, 1))


class _Certified(NamedTuple):
    policy: Policy | None
    """None for the run's own."""
    target: float


def answer_review(
    info: RunInfo, report: Report, rows: Callable[[], Iterator[Row]], judgements: list[Judgement]
) -> AnswerReview:
    """Only the unbroken start of the order counts, in whole families: any other choice of cases might be biased."""
    paths, verdicts, certified = JudgedPaths(info), standing_verdicts(judgements), _certified(report)
    waiting = (
        row for row in rows() if not row.repeat and (shown := paths.shown(row)) and (row.id, shown) not in verdicts
    )
    end = min(map(family_turn, waiting), default=None)

    everything, ready, promised, agreement = _Tally(), _Tally(), _Tally(), _Tally()
    counted: Counter[AnswerVerdict] = Counter()
    disagreements = []
    for row in (row for row in rows() if not row.repeat):
        people: AnswerVerdict | None = None
        if end is None or family_turn(row) < end:
            people = "right" if row.correct else "wrong"
            if shown := paths.shown(row):
                verdict, asked = verdicts[row.id, shown], set(paths.of(row))
                counted[verdict] += 1
                people = verdict if asked >= set(row.wrong) else "wrong"  # Other paths keep their own rules.
                if not row.unjudged:
                    judge = "right" if asked.isdisjoint(row.wrong) else "wrong"
                    agreed: AnswerVerdict = (
                        "right" if verdict == judge else "unsure" if verdict == "unsure" else "wrong"
                    )
                    agreement.add(row.family, True, agreed)
                    if agreed == "wrong":
                        disagreements.append(Disagreement(row.id, judge_accepted=judge == "right"))
        everything.add(row.family, row.correct, people)
        if row.ready:
            ready.add(row.family, row.correct, people)
        if certified and (outcome := _outcome(row, certified)) in (Outcome.READY_CORRECT, Outcome.READY_WRONG):
            # Another mark at that threshold means another answer, which nobody has seen.
            accepted = outcome == Outcome.READY_CORRECT
            promised.add(row.family, accepted, people and (people if accepted == row.correct else "unsure"))

    found = AnswerReview(sampled=counted.total(), unsure=counted["unsure"], left_out=len(verdicts) - counted.total())
    if found.sampled:
        found.agreement, found.accuracy, found.ready_accuracy = (
            agreement.figures(),
            everything.figures(),
            ready.figures(),
        )
        found.wrongly_accepted = sum(each.judge_accepted for each in disagreements)
        found.wrongly_rejected = len(disagreements) - found.wrongly_accepted
        found.disagreements = sorted(disagreements, key=lambda each: each.case_id)
        if certified and (there := promised.figures()) and there.interval95[1] < certified.target:
            found.contradiction = there
    return found


def _certified(report: Report) -> _Certified | None:
    if report.held_out and report.held_out.target_accuracy is not None:
        return _Certified(None, report.held_out.target_accuracy)
    if report.certification and (policy := report.certified_policy):
        if policy == report.evidence.policy.unfrozen:
            return _Certified(None, report.certification.target_accuracy)
        return _Certified(policy, report.certification.target_accuracy)
    return None


def _outcome(row: Row, certified: _Certified) -> int | None:
    return row.outcome if certified.policy is None else row.outcome_under(certified.policy, 0)
