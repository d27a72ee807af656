"""A run's cases with what its reviewers decided about their labels."""

import os
from collections.abc import Iterator

from msgspec.structs import replace

from rehear.archive.outputs import output_file
from rehear.cases.case import UNSPECIFIED, Case, Provenance
from rehear.errors import RehearError
from rehear.jsonio import Record, dumps
from rehear.reports.contract import has_contract
from rehear.reports.human_review import Ruling, rulings
from rehear.reports.run import RunSource, read_run


class ExportedCases(Record):
    file: str
    cases: int
    corrected: int


def reviewed_cases(run: RunSource) -> Iterator[Case]:
    """Every case of the run, reviewed or not, as `replay(run, cases=...)` takes them."""
    run = read_run(run)
    if has_contract(run.info):
        raise RehearError("A run of lists has no labels to export. `rehear report RUN --json` gives its judgements.")
    ruled = rulings(run.judgement_log.read()[0])
    cases = (checkpoint.case for checkpoint in run.checkpoints() if not checkpoint.repeat)
    return (_amended(case, ruled[case.id]) if case.id in ruled else case for case in cases)


def export_cases(run: RunSource, path: str | os.PathLike[str]) -> ExportedCases:
    """Write `reviewed_cases` to a new case file."""
    cases = reviewed_cases(run := read_run(run))
    with output_file(path) as file:
        file.writelines(f"{dumps(case).decode()}\n" for case in cases)
    found = run.reviewed_report().human_review
    return ExportedCases(os.fspath(path), run.info.cases, found.labels.corrected if found and found.labels else 0)


def _amended(case: Case, ruling: Ruling) -> Case:
    if ruling.verdict == "unsure":
        return replace(case, contested=True)
    credit = "" if case.provenance == UNSPECIFIED else f" First labelled: {case.provenance.source}"
    source = f"{ruling.verdict.capitalize()} by {ruling.judgement.reviewer}.{credit}"
    case = replace(case, provenance=Provenance("human-reviewed", source), contested=case.contested or ruling.disputed)
    if ruling.expected is None:
        return case
    # The old rationale argued for the old label.
    return replace(case, expected=ruling.expected, rationale=ruling.judgement.note or "Corrected in review.")
