"""One person's review of one run, and the run's cases with what its reviewers decided about their labels."""

import os
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal, Self, TypedDict, Unpack

import msgspec
from msgspec.structs import replace

from rehear.archive.judgements import FORMAT, Identity, ItemFinding, Judgement, LabelFinding
from rehear.archive.outputs import output_file
from rehear.archive.records import Row, now
from rehear.cases.case import UNSPECIFIED, Case, Provenance
from rehear.cases.selection import recipe_problems
from rehear.errors import RehearError
from rehear.jsonio import Record, digest, dumps, loads, same
from rehear.recipes.loading import load_located
from rehear.recipes.matching import scorer_for
from rehear.recipes.recipe import Recipe
from rehear.reports.case_list import CaseList, ListedCase, mistakes_first
from rehear.reports.contract import has_contract
from rehear.reports.human_review import Ruling, rulings
from rehear.reports.run import RunSource, labelled_run, read_run
from rehear.scoring.matchers import Matchers
from rehear.scoring.stored import restore_scorer

Order = Literal["mistakes", "random"]

MAX_NOTE = 2_000


class ItemAnswers(TypedDict, total=False):
    identity: Identity | None
    fits: bool | None
    interests: dict[str, bool]
    unfamiliar: bool | None
    preview: bool | None
    exported: bool | None


class Review:
    """Each judgement is on disk when its method returns, and replaces this reviewer's earlier one on that subject."""

    def __init__(self, run: RunSource, reviewer: str, *, order: Order = "mistakes") -> None:
        if not reviewer.strip():
            raise RehearError("The reviewer's name is blank. Give one with --reviewer.")
        self.run = labelled_run(run)
        self.reviewer = reviewer.strip()
        self.identity_field: str | None = self.run.info.scorer.get("identity")
        """For a run of lists, the field that names a row."""
        standing, _ = self.run.judgement_log.read()
        self.own = {judgement.subject: judgement for judgement in standing if judgement.reviewer == self.reviewer}
        self.book = CaseList(self.run, mistakes_first if order == "mistakes" else _shuffled)
        self._positions = {case_id: position for position, case_id in enumerate(self.book.ids)}

    def confirm(self, case_id: str, note: str = "") -> Judgement:
        """The label is right."""
        self._labelled(case_id)
        return self.record(case_id, LabelFinding(verdict="confirmed"), note)

    def doubt(self, case_id: str, note: str = "") -> Judgement:
        """The label cannot be settled. The case is exported as contested."""
        self._labelled(case_id)
        return self.record(case_id, LabelFinding(verdict="unsure"), note)

    def correct(self, case_id: str, expected: dict[str, Any], note: str = "") -> Judgement:
        """Give new values for some or all of the case's expected paths."""
        case = self._labelled(case_id)
        expected = case.expected | loads(dumps(expected))
        if same(expected, case.expected):
            return self.confirm(case_id, note)
        if problems := self._problems(msgspec.structs.replace(case, expected=expected)):
            raise RehearError(f"That cannot be the label: {'; '.join(problems)}.")
        return self.record(case_id, LabelFinding(verdict="corrected", was=case.expected, expected=expected), note)

    def judge_item(self, case_id: str, item: int, note: str = "", **answers: Unpack[ItemAnswers]) -> Judgement:
        """Answer any of the questions about the row at position `item` of a case's list."""
        items = self.items(self._entry(case_id).row)
        if not 0 <= item < len(items):
            raise RehearError(f"Case {case_id!r} has no list with a row at position {item}.")
        name = items[item].get(self.identity_field) or ""
        try:
            finding = loads(dumps(ItemFinding(item=item, name=name, **answers)), ItemFinding)
        except msgspec.ValidationError as error:
            raise RehearError(f"That is not an answer: {error}.") from None
        return self.record(case_id, finding, note)

    def items(self, row: Row) -> list[Any]:
        return row.actual["items"] if self.identity_field and row.actual else []

    def record(self, case_id: str, finding: LabelFinding | ItemFinding, note: str) -> Judgement:
        if len(note) > MAX_NOTE:
            raise RehearError(f"A note can have at most {MAX_NOTE:,} characters.")
        judgement = Judgement(
            format=FORMAT,
            run_id=self.run.run_id,
            case_id=case_id,
            reviewer=self.reviewer,
            at=now(),
            finding=finding,
            note=note.strip(),
        )
        self.run.judgement_log.append(judgement)
        self.own[judgement.subject] = judgement
        return judgement

    def _entry(self, case_id: str) -> ListedCase:
        if case_id not in self._positions:
            raise RehearError(f"The run has no case {case_id!r}.")
        return self.book[self._positions[case_id]]

    def _labelled(self, case_id: str) -> Case:
        if self.identity_field:
            raise RehearError("A run of lists has no labels. Judge the rows of its lists instead.")
        return self._entry(case_id).checkpoint.case

    def _problems(self, case: Case) -> list[str]:
        """What `replay --cases` would say, as far as can be known where the recipe is not at hand."""
        if self._recipe:
            return recipe_problems(case, self._recipe, scorer_for(self._recipe, Matchers.restore(self.run.info.match)))
        scorer = restore_scorer(self.run.info.scorer, any_kind_is_custom=True)
        return scorer.problems(case.expected) if scorer else []

    @cached_property
    def _recipe(self) -> Recipe[Any, Any] | None:
        info = self.run.info
        try:
            recipe = self.run.recipe or load_located(info.recipe_location, self.run.path, info.recipe_settings)
        except RehearError:
            return None
        return recipe if recipe.fingerprint == info.recipe_fingerprint else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.book.close()


def _shuffled(row: Row) -> tuple[str]:
    """The same order every time, so that a review can be resumed."""
    return (digest(row.id),)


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
