"""Leading a reviewer to the labels that do most for a certificate, and saying when to stop."""

from collections.abc import Mapping
from typing import NamedTuple

from rehear.archive.records import Goal
from rehear.errors import RehearError
from rehear.reports.branches import BranchArrays
from rehear.reports.choosing import aimed
from rehear.reports.columns import CaseArrays
from rehear.reports.labels import SettledLabel
from rehear.reports.run import Run
from rehear.reports.wording import pool_sentence, unrepeatable_sentence


class Advice(NamedTuple):
    cases: list[str]
    """The ids to ask about next, in order. With none that still needs a verdict, the review stops."""
    status: str = ""
    """A sentence for the page."""


class Guide:
    def __init__(self, run: Run, target: float) -> None:
        info = aimed(run.info, run, target, Goal())
        if info.labelled:
            raise RehearError("--target-accuracy chooses cases to label in a run of `evaluate --unlabelled`.")
        columns, arrays, self._ids = CaseArrays(), BranchArrays(info), list[str]()
        for position, row in enumerate(row for row in run.folder.rows(skim=True) if not row.repeat):
            if not row.outcomes or run.report.unrepeatable:
                raise RehearError(unrepeatable_sentence(run.report) or "This run has no threshold to certify.")
            columns.add(row)
            arrays.add(position, row)
            self._ids.append(row.id)
        self._positions = {case_id: position for position, case_id in enumerate(self._ids)}
        from rehear.reports.pool import PoolOfRun  # It loads scipy, which other reviews do without.

        self._pool = PoolOfRun(info, columns, arrays)

    def advise(self, labels: Mapping[str, SettledLabel]) -> Advice:
        """Given every reviewer's labels so far."""
        correct = {self._positions[case_id]: label.is_surely_right for case_id, label in labels.items()}
        policy, certification, position = self._pool.certify(correct)
        goes_on = certification.pool and certification.pool.advice == "label"
        cases = [self._ids[position]] if goes_on and position is not None else []
        return Advice(cases, pool_sentence(policy, certification, len(self._ids)))
