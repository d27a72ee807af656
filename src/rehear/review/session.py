"""One person's review of one run."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, Literal, Self, TypedDict, Unpack, get_args

import msgspec
from msgspec.structs import replace

from rehear.archive.judgements import (
    FIRST_FORMAT,
    FORMAT,
    AnswerFinding,
    AnswerVerdict,
    Finding,
    Identity,
    ItemFinding,
    Judgement,
    LabelFinding,
)
from rehear.archive.records import Row, now
from rehear.cases.case import Case
from rehear.cases.selection import recipe_problems
from rehear.errors import RehearError
from rehear.jsonio import digest, dumps, loads
from rehear.phrasing import some
from rehear.recipes.loading import load_located
from rehear.recipes.matching import scorer_for
from rehear.recipes.recipe import Recipe
from rehear.reports.case_list import CaseList, ListedCase, mistakes_first
from rehear.reports.human_review import rulings
from rehear.reports.labels import Labels
from rehear.reports.run import RunSource, read_run
from rehear.reports.verdicts import JudgedPaths, family_turn, standing_verdicts
from rehear.review.guide import Advice, Guide
from rehear.scoring.matchers import Matchers, covers, field_of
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

    def __init__(
        self,
        run: RunSource,
        reviewer: str,
        *,
        order: Order | None = None,
        labels: bool = False,
        paths: Sequence[str] = (),
        target_accuracy: float | None = None,
    ) -> None:
        """A judged run is reviewed for its answers, in a random order, unless `labels` is set.

        In a run without labels, `paths` are the parts of the result to label. With `target_accuracy`, rehear chooses
        the cases that do most to certify it, and says when to stop.
        """
        if not reviewer.strip():
            raise RehearError("The reviewer's name is blank. Give one with --reviewer.")
        if order and target_accuracy is not None:
            raise RehearError("Give --order or --target-accuracy, not both.")
        self.run, self.reviewer = read_run(run), reviewer.strip()
        self.guide = None if target_accuracy is None else Guide(self.run, target_accuracy)
        info = self.run.info
        self.identity_field: str | None = info.scorer.get("identity")
        """For a run of lists, the field that names a row."""
        self.of_answers = info.judge is not None and info.labelled and not labels
        if self.of_answers and order == "mistakes":
            raise RehearError(
                "Verdicts on a judge's answers count only in a random order, and this one would give the judge's away. "
                "Leave --order out, or add --labels to check the labels."
            )
        self.is_random = self.of_answers or order == "random" or not (order or info.labelled)
        self.judged, self.labels = JudgedPaths(info), Labels(info, paths)
        if paths:
            self._check_paths(paths)
        self._log_size, self._standing = -1, list[Judgement]()
        self._asked: dict[str, str] = {}
        self._left_out = 0
        self.book = CaseList(self.run, self._turn if self.of_answers else self._rank)
        self.total = len(self.book) - self._left_out
        """How many of the book's cases, from the first, the page asks about."""
        self._positions = {case_id: position for position, case_id in enumerate(self.book.ids)}

    def _check_paths(self, paths: Sequence[str]) -> None:
        if self.run.info.labelled:
            raise RehearError("--path is for a run without labels. In this one, each case says what is labelled.")
        usual = Labels(self.run.info)
        answered = {path for row in self.run.rows() for path in self.labels.answer(row)}
        for pattern in paths:
            if not any(covers(pattern, path) for path in answered):
                known = {field_of(path) for row in islice(self.run.rows(), 100) for path in usual.answer(row)}
                raise RehearError(f"No answer has {pattern!r} to label. They have {some(sorted(known), 10)}.")

    def _turn(self, row: Row) -> tuple[bool, str, str]:
        if shown := self.judged.shown(row):
            self._asked[row.id] = shown
        self._left_out += not shown
        return not shown, family_turn(row), digest(row.id)

    def _rank(self, row: Row) -> tuple[Any, ...]:
        """A random order is the same every time, so that a review can be resumed."""
        is_empty = bool(self.identity_field) and not self.items(row)
        self._left_out += is_empty
        return is_empty, digest(row.id) if self.is_random else mistakes_first(row)

    @property
    def standing(self) -> list[Judgement]:
        """Every reviewer's last word, as the log has it now. It is the same list until the log grows."""
        if (size := self.run.judgement_log.size()) != self._log_size:
            self._log_size, self._standing = size, self.run.judgement_log.read()[0]
        return self._standing

    def advice(self) -> Advice:
        if not self.guide:
            return Advice(self.book.ids[: self.total])
        ruled = ((case_id, ruling) for case_id, ruling in rulings(self.standing).items() if case_id in self._positions)
        return self.guide.advise({case_id: self.labels.settled(self.entry(case_id).row, it) for case_id, it in ruled})

    def waiting(self) -> Iterator[str]:
        """The cases whose answer has nobody's verdict yet, in the order in which verdicts count."""
        if not self.of_answers:
            raise RehearError("Only the answers of a judged run wait for verdicts, in a review without labels=True.")
        given = standing_verdicts(self.standing)
        return (each for each in islice(self.book.ids, self.total) if (each, self._asked[each]) not in given)

    def judge_answer(self, case_id: str, verdict: AnswerVerdict | None, note: str = "") -> Judgement:
        """Say whether an answer that the judge marked is `right` or `wrong`, or be `unsure`. None withdraws."""
        return self.record(case_id, self.answer_finding(case_id, verdict), note)

    def answer_finding(self, case_id: str, verdict: AnswerVerdict | None) -> AnswerFinding:
        if verdict not in (None, *get_args(AnswerVerdict)):
            raise RehearError(f"A verdict is 'right', 'wrong' or 'unsure', not {verdict!r}.")
        if not (shown := self.judged.shown(self.entry(case_id).row)):
            raise RehearError(f"No answer of case {case_id!r} was put to a judge, so it needs no verdict.")
        return AnswerFinding(shown=shown, verdict=verdict)

    def position(self, case_id: str) -> int:
        if case_id not in self._positions:
            raise RehearError(f"The run has no case {case_id!r}.")
        return self._positions[case_id]

    def entry(self, case_id: str) -> ListedCase:
        return self.book[self.position(case_id)]

    def confirm(self, case_id: str, note: str = "") -> Judgement:
        """The label is right. In a case without one, the run's answer becomes the label."""
        return self.correct(case_id, {}, note)

    def doubt(self, case_id: str, note: str = "") -> Judgement:
        """The label cannot be settled. The case is exported as contested."""
        self._labelled(case_id)
        return self.record(case_id, LabelFinding(verdict="unsure"), note)

    def correct(self, case_id: str, expected: dict[str, Any], note: str = "") -> Judgement:
        """Give new values for some or all of the label's paths."""
        return self.record(case_id, self.label_finding(case_id, expected), note)

    def label_finding(self, case_id: str, changes: dict[str, Any]) -> LabelFinding:
        row, checkpoint = self._labelled(case_id)
        was = self.labels.standing(row)
        expected = was | loads(dumps(changes))
        if not expected:
            raise RehearError(f"Case {case_id!r} has neither a label nor an answer to confirm. Give it a label.")
        if row.expected and self.labels.alike(expected, was):
            return LabelFinding(verdict="confirmed")
        if problems := self._problems(replace(checkpoint.case, expected=expected)):
            raise RehearError(f"That cannot be the label: {'; '.join(problems)}.")
        if self.labels.alike(expected, was):
            return LabelFinding(verdict="confirmed", expected=was)
        return LabelFinding(verdict="corrected", was=was, expected=expected)

    def judge_item(self, case_id: str, item: int, note: str = "", **answers: Unpack[ItemAnswers]) -> Judgement:
        """Answer any of the questions about the row at position `item` of a case's list."""
        return self.record(case_id, self.item_finding(case_id, item, answers), note)

    def item_finding(self, case_id: str, item: int, answers: Mapping[str, Any]) -> ItemFinding:
        items = self.items(self.entry(case_id).row)
        if not 0 <= item < len(items):
            raise RehearError(f"Case {case_id!r} has no list with a row at position {item}.")
        name = items[item].get(self.identity_field) or ""
        try:
            return loads(dumps(ItemFinding(item=item, name=name, **answers)), ItemFinding)
        except msgspec.ValidationError as error:
            raise RehearError(f"That is not an answer: {error}.") from None

    def items(self, row: Row) -> list[Any]:
        return row.actual["items"] if self.identity_field and row.actual else []

    def record(self, case_id: str, finding: Finding, note: str, change: str = "") -> Judgement:
        if len(note) > MAX_NOTE:
            raise RehearError(f"A note can have at most {MAX_NOTE:,} characters.")
        is_first = isinstance(finding, ItemFinding) or (isinstance(finding, LabelFinding) and not finding.overrules)
        judgement = Judgement(
            format=FIRST_FORMAT if is_first and not self.guide else FORMAT,
            run_id=self.run.run_id,
            case_id=case_id,
            reviewer=self.reviewer,
            at=now(),
            finding=finding,
            note=note.strip(),
            change=change,
            guided=self.guide is not None,
        )
        self.run.judgement_log.append(judgement)
        return judgement

    def _labelled(self, case_id: str) -> ListedCase:
        if self.identity_field:
            raise RehearError("A run of lists has no labels. Judge the rows of its lists instead.")
        return self.entry(case_id)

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
