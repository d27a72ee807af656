"""The certificate for more than one threshold or one promise: gates, stricter labels, or a review rate."""

import math
from typing import Any

import numpy as np

from rehear.archive.records import RunInfo
from rehear.policy import OTHERS, Policy
from rehear.recipes.context import UNNAMED
from rehear.reports.report import Certification, LabelPromise
from rehear.stats.arguments import Flags, Floats
from rehear.stats.gates import Branches, certify_within
from rehear.stats.grid import RISK, Outcome
from rehear.stats.promises import certify_policy


def certify(branches: Branches, learnt: Flags, gates: list[str], info: RunInfo) -> tuple[Policy | None, Certification]:
    search = _with_promises if info.goal.max_review_rate is None else _within_review_rate
    policy, certification = search(branches, branches.only(~learnt), gates, info)
    certification.gates = gates if len(gates) > 1 else []
    return policy, certification


def _with_promises(
    branches: Branches, unseen: Branches, gates: list[str], info: RunInfo
) -> tuple[Policy | None, Certification]:
    goal = info.goal
    found = certify_policy(unseen, [info.target_accuracy, *goal.labels.values()], RISK / goal.among)
    certification = Certification(
        target_accuracy=info.target_accuracy,
        status=found.reason,
        more_cases=found.more_cases,
        observed_min_confidence=None,
        among=goal.among,
    )
    through = np.zeros(0, np.intp) if found.gates is None else branches.through(found.gates, found.floors)
    certification.ready, certification.wrong = _counts(branches, through)
    for number, (label, own) in enumerate(zip(goal.labels, found.labels, strict=False), 1):
        counts = _counts(branches, through[branches.label[through] == number])
        certification.labels.append(LabelPromise(label, own.target, own.reason, own.more_cases, *counts))
    if found.gates is None:
        return None, certification
    floors = dict(zip([OTHERS, *goal.labels], found.floors, strict=True))
    if floors[OTHERS] <= found.gates.min():  # The gates see to that.
        del floors[OTHERS]
    labels = {label: None if floor == math.inf else floor for label, floor in floors.items()}
    return _policy(gates, found.gates, labels=labels, label_path=goal.label_path), certification


def _within_review_rate(
    branches: Branches, unseen: Branches, gates: list[str], info: RunInfo
) -> tuple[Policy | None, Certification]:
    goal = info.goal
    found = certify_within(unseen, goal.max_review_rate or 0, RISK / goal.among)
    certification = Certification(
        target_accuracy=found[1] if found else info.target_accuracy,
        status="certified" if found else "over-capacity",
        more_cases=None,
        observed_min_confidence=None,
        among=goal.among,
        max_review_rate=goal.max_review_rate,
    )
    if found:
        certification.ready, certification.wrong = _counts(branches, branches.through(found[0]))
    return _policy(gates, found[0]) if found else None, certification


def _counts(branches: Branches, through: Any) -> tuple[int, int]:
    return len(through), int(np.sum(branches.outcome[through] == Outcome.READY_WRONG))


def _policy(gates: list[str], thresholds: Floats, **of_labels: Any) -> Policy:
    """A gate that no case reached has no evidence, and so gets the highest threshold."""
    named = dict(zip(gates, thresholds.tolist(), strict=True))
    return Policy(named.pop(UNNAMED, 1.0), gates=named, **of_labels)
