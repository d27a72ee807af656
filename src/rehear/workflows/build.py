"""From the strategies' archives to one report. No recipe code runs."""

from array import array
from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from rehear.errors import RehearError
from rehear.jsonio import canonical, loads, same
from rehear.phrasing import plural
from rehear.reports.columns import Families, Mask, Numbering, change_in_share
from rehear.reports.numbers import rounded, rounded_interval
from rehear.reports.run import Run
from rehear.reports.wording import cautions
from rehear.workflows.report import Change, Decision, Ending, Evidence, Shift, Step, Summary, WorkflowReport
from rehear.workflows.tally import Handled, Tally, handled_cases


def build_report(runs: Mapping[str, Run]) -> WorkflowReport:
    first = next(iter(runs.values()))
    if len({(run.info.split, run.info.dataset_fingerprint) for run in runs.values()}) > 1:
        raise RehearError("The strategies did not get the same cases: the case file changed while they ran.")
    decisions = _Decisions(first.info.cases)
    strategies: dict[str, Summary] = {}
    groups: defaultdict[str, dict[str, Summary]] = defaultdict(dict)
    for name, run in runs.items():
        whole, by_group = Tally(), defaultdict[str, Tally](Tally)
        for case in handled_cases(run):
            whole.add(case)
            decisions.add(name, case)
            if (group := case.row.metadata.get("group")) is not None:
                by_group[str(group)].add(case)
        strategies[name] = whole.summary(run.info.prices)
        for group, tally in by_group.items():
            groups[group][name] = tally.summary(run.info.prices)
    return WorkflowReport(
        evidence=Evidence(
            mode=first.info.mode,
            source_mode=first.info.source_mode,
            split=first.info.split,
            evaluated_at=min(run.info.evaluated_at for run in runs.values()),
            dataset_fingerprint=first.info.dataset_fingerprint,
            min_confidence={name: run.info.min_confidence for name, run in runs.items()},
        ),
        cases=first.info.cases,
        strategies=strategies,
        groups=dict(sorted(groups.items())),
        steps=[decisions.step(before, after) for before, after in pairwise(runs)],
        limitations=_limitations(runs),
        passed=all(run.report.passed and not strategies[name].failed for name, run in runs.items()),
    )


def _limitations(runs: Mapping[str, Run]) -> list[str]:
    found = {name: cautions(run.report) for name, run in runs.items()}
    first = next(iter(runs.values())).report
    common = [caution for caution in cautions(first) if all(caution in others for others in found.values())]
    # Each later strategy finds the cases seen by its own companions, which were frozen at the same time.
    if first.held_out and first.held_out.seen_cases:
        common.append(
            f"{plural(first.held_out.seen_cases, 'held-out case')} had been evaluated before this comparison, "
            "so this is not fresh evidence."
        )
    return common + [f"{name}: {caution}" for name, own in found.items() for caution in own if caution not in common]


class _Decisions:
    """Every strategy's decision on every case. Equal values are stored once, so a case costs little but its id."""

    def __init__(self, cases: int) -> None:
        self._positions: dict[str, int] = {}
        self._families = Families()
        self._family, self._expected = array("i"), array("i")
        self._values = Numbering()
        self._made: defaultdict[str, array[int]] = defaultdict(lambda: array("i", [0]) * cases)

    def add(self, strategy: str, case: Handled) -> None:
        position = self._positions.setdefault(case.row.id, len(self._positions))
        if position == len(self._family):
            self._family.append(self._families.number(case.row.family))
            self._expected.append(self._values[canonical(case.row.expected)])
        self._made[strategy][position] = self._values[canonical(case.decision)]

    def step(self, before: str, after: str) -> Step:
        values: list[Any] = list(self._values)
        decoded = {number: loads(values[number], Decision) for number in {*self._made[before], *self._made[after]}}
        first, second = ([decoded[number] for number in self._made[name]] for name in (before, after))
        changed = [
            Change(case_id, loads(values[expected]), was, now)
            for case_id, expected, was, now in zip(self._positions, self._expected, first, second, strict=True)
            if was.ending != now.ending or (was.ending == "wrong-ready" and not same(was.actual, now.actual))
        ]
        was_right, is_right = (_ended(side, "correct-ready", "correct-review") for side in (first, second))
        was_wrong, is_wrong = (_ended(side, "wrong-ready") for side in (first, second))
        newly_failed = _ended(second, "failed") & ~_ended(first, "failed")
        return Step(
            before=before,
            after=after,
            correct=self._shift(was_right, is_right),
            wrong=self._shift(was_wrong, is_wrong | (was_wrong & newly_failed)),
            newly_failed=int(newly_failed.sum()),
            changed=sorted(changed, key=lambda change: change.id),
        )

    def _shift(self, before: Mask, after: Mask) -> Shift:
        found = change_in_share(np.asarray(self._family), before, after)
        return Shift(rounded(found.estimate, 6), rounded_interval((found.low, found.high)))


def _ended(decisions: list[Decision], *endings: Ending) -> Mask:
    return np.array([decision.ending in endings for decision in decisions])
