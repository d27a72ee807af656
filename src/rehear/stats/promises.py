"""One policy for several promises: an overall target, and stricter ones for some labels."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rehear.stats.arguments import Floats
from rehear.stats.certificate import Certificate, Reason, certify_outcomes
from rehear.stats.gates import Branches, certify_gates
from rehear.stats.outcomes import Tally, ThresholdOutcomes
from rehear.stats.planning import round_up


class PolicyCertificate(NamedTuple):
    gates: Floats | None
    reason: Reason
    more_cases: int | None = None
    labels: Sequence[Certificate] = ()
    """That of each label with a target of its own."""
    floors: Sequence[float] = (0.0,)
    """What the confidences that passed must also reach: for any other answer, and then for each such label."""


def certify_policy(branches: Branches, targets: Sequence[float], risk: float) -> PolicyCertificate:
    """`targets` are the overall one, and then each label's.

    The answers with each label, and the rest, are certified apart, with equal shares of the risk. If every part meets
    its target, so does the whole.
    """
    share = risk / len(targets)
    if branches.is_standard_gate:
        rest, *labels = (
            _certify_part(branches.giving(number).as_gate(np.zeros(1)), target, share)
            for number, target in enumerate(targets)
        )
        if (lowest := min(floors := _floors([rest, *labels]))) == math.inf:
            return PolicyCertificate(None, rest.reason, rest.more_cases, labels)
        return PolicyCertificate(np.array([lowest]), "certified", None, labels, floors)

    found, rest_floor = certify_gates(branches.giving(0), targets[0], share), 0.0
    if found.thresholds is None and len(targets) > 1:  # The named labels may still go through, if good gates are found.
        for_labels = certify_gates(branches, targets[0], share)
        found, rest_floor = found if for_labels.thresholds is None else for_labels, math.inf
    if found.thresholds is None:
        return PolicyCertificate(None, found.reason, found.more_cases)
    # The gates were chosen on these cases, so a label must hold under every policy that either search might have given.
    tested, own = branches.only(branches.is_tested), share / 2 / found.policies
    labels = [
        _certify_part(tested.giving(number).as_gate(found.thresholds), target, own)
        for number, target in enumerate(targets[1:], 1)
    ]
    if min(floors := [rest_floor, *_floors(labels)]) == math.inf:
        return PolicyCertificate(None, labels[0].reason, None, labels)
    return PolicyCertificate(found.thresholds, "certified", None, labels, floors)


def _certify_part(outcomes: ThresholdOutcomes, target: float, risk: float) -> Certificate:
    """A few cases cannot show that the most confident answers are too often wrong, if those here are all right."""
    found = certify_outcomes(outcomes, target=target, risk=risk)
    cases, fewest = outcomes.sample.cases, math.log(risk) / math.log(target)
    if found.reason != "not-accurate-enough" or found.observed_min_confidence is None or cases >= fewest:
        return found
    at = np.array([found.observed_min_confidence])
    ready = int(Tally(outcomes.start, outcomes.is_first, at)(outcomes.is_ready)[0])
    return replace(found, reason="too-few-cases", more_cases=round_up(fewest * cases / ready - cases))


def _floors(certificates: Sequence[Certificate]) -> list[float]:
    return [math.inf if each.min_confidence is None else each.min_confidence for each in certificates]
