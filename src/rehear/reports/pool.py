"""A run without labels as a pool: what the verdicts on it certify, and which case is best labelled next."""

from collections.abc import Mapping

import numpy as np

from rehear.archive.records import RunInfo
from rehear.errors import RehearError
from rehear.policy import Policy
from rehear.reports.branches import BranchArrays
from rehear.reports.columns import CaseArrays
from rehear.reports.report import Certification, PoolProgress
from rehear.stats.certificate import Reason
from rehear.stats.grid import RISK
from rehear.stats.pool import Pool


class PoolOfRun:
    def __init__(self, info: RunInfo, columns: CaseArrays, arrays: BranchArrays) -> None:
        outcomes, self._info = columns.threshold_outcomes(), info
        branches = arrays.branches(outcomes, arrays.gates(outcomes))
        if outcomes.on_grid or not branches.is_standard_gate or info.goal.max_review_rate is not None:
            raise RehearError(
                "Chosen labels can certify only an accuracy, for a recipe whose one threshold just sends cases to "
                "review. Label a random sample instead: `rehear review RUN`, then --export, and evaluate that."
            )
        through, confidence = branches.through(np.zeros(1)), np.full(outcomes.sample.cases, -1.0)
        confidence[branches.case[through]] = branches.high[through, 0]
        confidence[columns.learnt] = -1
        self._pool = Pool(outcomes.sample, confidence, target=info.target_accuracy, risk=RISK / info.goal.among)

    def certify(self, correct: Mapping[int, bool]) -> tuple[Policy | None, Certification, int | None]:
        """From verdicts by position. The last is the position of the case to label next."""
        found = self._pool.certify(correct)
        lacking: Reason = "not-accurate-enough" if found.advice == "not-accurate-enough" else "too-few-cases"
        certification = Certification(
            target_accuracy=self._info.target_accuracy,
            status=lacking if found.min_confidence is None else "certified",
            more_cases=None,
            observed_min_confidence=None,
            ready=self._pool.automated(found.min_confidence),
            among=self._info.goal.among,
            pool=PoolProgress(found.labels, found.wrong, found.advice),
        )
        return None if found.min_confidence is None else Policy(found.min_confidence), certification, found.next_case
