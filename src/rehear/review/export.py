"""What reviewers decided, as cases for rehear and as a sheet for people."""

import csv
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from rehear.archive.judgements import AnswerFinding, ItemFinding, Judgement, LabelFinding
from rehear.archive.outputs import output_file
from rehear.cases.case import UNSPECIFIED, Case, Provenance
from rehear.errors import RehearError
from rehear.jsonio import Record, dumps, same
from rehear.reports.contract import has_contract
from rehear.reports.exports.spreadsheet import for_spreadsheet
from rehear.reports.human_review import Ruling, rulings
from rehear.reports.labels import Labels
from rehear.reports.run import Run, RunSource, read_run
from rehear.reports.verdicts import standing_verdicts
from rehear.review.words import plain


class ExportedCases(Record):
    file: str
    cases: int
    corrected: int
    unlabelled: int = 0
    """Cases that still have no label. A case file leaves them out, and a sheet lists them."""
    are_chosen: bool = False
    """rehear picked them for their confidence, so they are in the train split."""


def reviewed_cases(run: RunSource) -> Iterator[Case]:
    """Every case of the run that has a label, reviewed or not, as `replay(run, cases=...)` takes them."""
    run = read_run(run)
    if has_contract(run.info):
        raise RehearError("A run of lists has no labels to export. Export its judgements to a .csv file.")
    standing = run.judgement_log.read()[0]
    ruled, said = rulings(standing), by_case(standing)
    cases = (checkpoint.case for checkpoint in run.checkpoints() if not checkpoint.repeat)
    amended = (_amended(case, ruled[case.id], said[case.id]) if case.id in ruled else case for case in cases)
    if _are_chosen(run, standing):
        amended = (replace(case, split="train") for case in amended)
    return (case for case in amended if case.expected or run.info.labelled)


def _are_chosen(run: Run, standing: list[Judgement]) -> bool:
    """Cases that were picked for their confidence are not drawn like traffic, and must never be evaluated as if so."""
    return any(each.guided for each in standing) and len(rulings(standing)) < run.info.cases


def is_sheet(path: str | os.PathLike[str]) -> bool:
    suffix = Path(path).suffix.lower()
    if suffix in (".tsv", ".tab", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".parquet", ".pq"):
        raise RehearError(f"Cannot export to {suffix}. Name a .jsonl file for cases, or a .csv file for a spreadsheet.")
    return suffix == ".csv"


def export_cases(run: RunSource, path: str | os.PathLike[str]) -> ExportedCases:
    """Write `reviewed_cases` to a new case file or, to a `.csv` file, every case with what each reviewer said."""
    run = read_run(run)
    standing = run.judgement_log.read()[0]
    verdicts = [ruling.verdict for ruling in rulings(standing).values()]
    unlabelled = 0 if run.info.labelled else run.info.cases - len(verdicts) + verdicts.count("unsure")
    if is_sheet(path):
        rows, written = (_list_rows if has_contract(run.info) else _case_rows)(run), run.info.cases
        with output_file(path) as file:
            file.write("\ufeff")  # Without it, Excel reads UTF-8 in a legacy code page.
            csv.writer(file).writerows(map(for_spreadsheet, row) for row in rows)
    else:
        if not (written := run.info.cases - unlabelled):
            raise RehearError("No case has a label yet, so there is nothing to export.")
        cases = reviewed_cases(run)
        with output_file(path) as file:
            file.writelines(f"{dumps(case).decode()}\n" for case in cases)
    return ExportedCases(os.fspath(path), written, verdicts.count("corrected"), unlabelled, _are_chosen(run, standing))


def by_case(judgements: Iterable[Judgement]) -> defaultdict[str, list[Judgement]]:
    found = defaultdict(list)
    for judgement in judgements:
        found[judgement.case_id].append(judgement)
    return found


def _amended(case: Case, ruling: Ruling, said: list[Judgement]) -> Case:
    if ruling.verdict == "unsure":
        return replace(case, contested=True)
    chosen = {
        each.reviewer: found.expected or case.expected
        for each in said
        if isinstance(found := each.finding, LabelFinding) and found.verdict not in (None, "unsure")
    }
    expected = ruling.expected or case.expected
    agreeing = [name for name, label in chosen.items() if same(label, expected)]
    source = [f"{ruling.verdict.capitalize()} by {', '.join(agreeing)}."]
    source += [f"{name} chose {_in_words(label)}." for name, label in chosen.items() if name not in agreeing]
    if not case.expected:
        source.append("The model's answer was shown.")
    elif case.provenance != UNSPECIFIED:
        source.append(f"First labelled: {case.provenance.source}")
    provenance = Provenance("human-reviewed", " ".join(source))
    case = replace(case, provenance=provenance, contested=case.contested or ruling.disputed)
    if ruling.expected is None:
        return case
    # The old rationale argued for the old label.
    rationale = ruling.judgement.note or f"{ruling.verdict.capitalize()} in review."
    return replace(case, expected=expected, rationale=rationale)


def _case_rows(run: Run) -> Iterator[list[Any]]:
    standing, labels, shared = run.judgement_log.read()[0], Labels(run.info), run.info.shared_inputs
    ruled, said = rulings(standing), by_case(standing)
    on_answers = {case_id: verdict for (case_id, _), verdict in standing_verdicts(standing).items()}
    names = dict.fromkeys(name for each in run.folder.checkpoints(skim=True) for name in each.case.input)
    inputs = [name for name in names if name not in shared] or list(names)
    header = ["id", *inputs, "first label", "model's answer", "label", "verdict", "disputed", "reviewers", "notes"]
    yield header + ["verdict on the answer"] * bool(on_answers)
    for row, checkpoint in zip(run.rows(), run.folder.checkpoints(skim=True), strict=True):
        if row.repeat:
            continue
        ruling = ruled.get(row.id)
        versions = row.expected, labels.answer(row), (ruling and ruling.expected) or row.expected
        yield [
            row.id,
            *(checkpoint.case.input.get(name) for name in inputs),
            *map(_in_words, versions),
            ruling.verdict if ruling else "not reviewed",
            "yes" if ruling and ruling.disputed else "",
            "; ".join(f"{each.reviewer}: {word}" for each in said[row.id] if (word := _word(each))),
            "; ".join(f"{each.reviewer}: {each.note}" for each in said[row.id] if each.note),
            *[on_answers.get(row.id)] * bool(on_answers),
        ]


def _in_words(label: dict[str, Any]) -> str:
    text = plain(*label.values()) if len(label) == 1 else plain(label) if label else ""
    return "; ".join(map(str.strip, text.splitlines()))


def _word(judgement: Judgement) -> str | None:
    match judgement.finding:
        case LabelFinding(verdict="corrected", expected=dict(expected)):
            return f"corrected to {_in_words(expected)}"
        case LabelFinding(verdict=verdict) | AnswerFinding(verdict=verdict):
            return verdict
    return None


def _list_rows(run: Run) -> Iterator[list[Any]]:
    yield ["id", *ItemFinding.__struct_fields__, "note", "reviewer", "at"]
    for each in run.judgement_log.read()[0]:
        if each.has_answers or each.note:
            yield [each.case_id, *asdict(each.finding).values(), each.note, each.reviewer, each.at]
