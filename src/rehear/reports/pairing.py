"""Any number of runs of the same cases, lined up case by case."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rehear import stats
from rehear.archive.records import Row
from rehear.cases.case import THRESHOLD_KEY, Case
from rehear.cases.content import Contents, content_hash
from rehear.cases.differences import Outline, explain_differences
from rehear.errors import RehearError
from rehear.jsonio import canonical, loads, same
from rehear.reports.columns import CORRECT, FAILED, READY, Families, Mask, Numbering, flags_of
from rehear.reports.run import Run
from rehear.scoring.matchers import rules_phrase

T = TypeVar("T")


class Aligned(NamedTuple):
    """A run, with the baseline's name for each case and each answer path that it calls otherwise."""

    run: Run
    ids: Mapping[str, str] = {}
    paths: Mapping[str, str] = {}
    differences: Sequence[str] = ()
    """How the form of its cases differs, in words."""
    families: Mapping[str, str | None] = {}
    """By the baseline's id, where they take the place of its own."""

    def rows(self) -> Iterator[Row]:
        """Under the baseline's ids."""
        for row in self.run.folder.rows(skim=True):
            row.id = self.ids.get(row.id, row.id)
            row.family = self.families.get(row.id, row.family)
            yield row

    def renamed(self, by_path: dict[str, T]) -> dict[str, T]:
        return {self.paths.get(path, path): value for path, value in by_path.items()} if self.paths else by_path


def align(baseline: Run, candidate: Run) -> Aligned:
    """Refuse a candidate that was not held to the same labels of the same cases."""
    first, second = baseline.info, candidate.info
    for what, was, now in (
        ("splits", first.split, second.split),
        ("scoring revisions", first.scoring_revision, second.scoring_revision),
        ("scorers", first.scorer.get("kind"), second.scorer.get("kind")),
    ):
        if was != now:
            raise RehearError(f"Cannot compare runs of different {what}: {was} and {now}.")
    is_same = (
        first.input_fingerprint == second.input_fingerprint
        and first.answer_key_fingerprint == second.answer_key_fingerprint
    )
    aligned = Aligned(candidate) if is_same else _align_cases(baseline, candidate)
    if first.match != aligned.renamed(second.match):
        raise RehearError(
            f"Cannot compare runs that were scored by different rules: {rules_phrase(first.match)} and "
            f"{rules_phrase(second.match)}. Give both the same with `rehear replay RUN --match PATH=RULE --out DIR`."
        )
    return aligned


def _align_cases(baseline: Run, candidate: Run) -> Aligned:
    ours, theirs = _CaseTable(baseline), _CaseTable(candidate)
    our_columns, their_columns = set(ours.columns.values()), set(theirs.columns.values())
    # One run may be given all that the other is, and more. A log may hold no input at all.
    is_nested = our_columns <= their_columns or their_columns <= our_columns
    checked = our_columns & their_columns if is_nested else our_columns | their_columns
    before, after = ours.outlines(checked), theirs.outlines(checked)
    lost, gained = sorted(ours.paths - theirs.paths), sorted(theirs.paths - ours.paths)
    moved = {gained[0]: lost[0]} if len(lost) == len(gained) == 1 else {}
    differences = [f"answer path: {other} -> {own}" for own, other in moved.items()]
    for table, change in ((ours, "given -> none"), (theirs, "none -> given")):
        differences += [f"input {name}: {change}" for name, column in table.columns.items() if column not in checked]
    aligned = Aligned(candidate, _other_ids(before, after) if checked else {}, moved, differences)
    after = [(aligned.ids.get(name, name), content, aligned.renamed(expected)) for name, content, expected in after]
    if sorted(map(canonical, before)) == sorted(map(canonical, after)):
        return aligned
    if sorted(case[:2] for case in before) == sorted(case[:2] for case in after):
        advice = " Give both the same labels with `rehear replay RUN --cases FILE --out DIR`."
    else:
        advice = "" if checked else " A log without --text is paired by its ids alone: certify it with --id."
    raise RehearError(
        "Cannot compare runs of different cases: "
        f"{explain_differences(before, after, ('the baseline', 'the candidate'))}.{advice}"
    )


class _CaseTable:
    """What all of a run's cases share is its prompt. A case is the rest, whatever its fields are called."""

    def __init__(self, run: Run) -> None:
        def cases() -> Iterator[Case]:
            return (checkpoint.case for checkpoint in run.folder.checkpoints(skim=True) if not checkpoint.repeat)

        shared = ({"row": True} if run.info.log else Contents.of(cases(), ()).shared) | {THRESHOLD_KEY: True}
        self.columns: Counter[str] = Counter()
        """For each field, a digest of its values in any order."""
        self.paths: set[str] = set()
        self._cases = []
        for case in cases():
            own = [name for name in case.input if shared.get(name) is not True]
            hashes = {name: content_hash({name: case.input[name]}, shared, named=False) for name in own}
            self.columns.update({name: int(digits, 16) for name, digits in hashes.items()})
            self.paths.update(case.expected)
            self._cases.append((case.id, hashes, case.expected))

    def outlines(self, columns: set[int]) -> list[Outline]:
        return [
            (case_id, "".join(sorted(hashes[name] for name in hashes if self.columns[name] in columns)), expected)
            for case_id, hashes, expected in self._cases
        ]


def _other_ids(before: list[Outline], after: list[Outline]) -> dict[str, str]:
    """The ids that rehear makes up depend on the names of the fields, and a log's on the order of its rows."""
    kept = {case[:2] for case in before} & {case[:2] for case in after}

    def by_content(outlines: list[Outline]) -> dict[str, list[str]]:
        found = defaultdict(list)
        others = (case for case in outlines if case[:2] not in kept)
        for case_id, content, _ in sorted(others, key=lambda case: (sorted(map(canonical, case[2].values())), case[0])):
            found[content].append(case_id)
        return found

    ours, theirs = by_content(before), by_content(after)
    return {own: other for content, ids in theirs.items() for own, other in zip(ids, ours[content], strict=False)}


class Trials(NamedTuple):
    """For each case of one run, how many of its repeats ended in each way."""

    made: Any
    correct: Any
    ready: Any
    ready_correct: Any
    failed: Any
    outcomes: "array[int]"
    """What its first repeat decided."""


class Pairing:
    """Equal outcomes are stored once, so a case costs little more than its id."""

    def __init__(self, cases: int) -> None:
        self._cases = cases
        self._case_numbers: dict[str, int] = {}
        self._families = Families()
        self._family_of_case = array("i")
        self._outcome_numbers = Numbering()

    def add(self, rows: Iterable[tuple[Row, Any]]) -> Trials:
        """Take in a run: each row, with whatever JSON tells its outcome from another's."""
        cases, flags, outcomes = array("i"), array("B"), array("i", [0]) * self._cases
        for row, outcome in rows:
            case = self._case_numbers.setdefault(row.id, len(self._case_numbers))
            if case == len(self._family_of_case):
                self._family_of_case.append(self._families.number(row.family))
            cases.append(case)
            flags.append(flags_of(row))
            if row.repeat == 0:
                outcomes[case] = self._outcome_numbers[canonical(outcome)]

        def having(flag: int) -> Any:
            picked = np.asarray(cases)[np.asarray(flags) & flag == flag]
            return np.bincount(picked, minlength=self._cases).astype(np.int32)

        return Trials(having(0), having(CORRECT), having(READY), having(READY | CORRECT), having(FAILED), outcomes)

    def by_family(self, counts: Any) -> Any:
        return np.bincount(np.asarray(self._family_of_case), counts).astype(np.int64)

    def change_in_share(self, before: Any, after: Any) -> "stats.Difference":
        """Of all the cases, given whether each counts in one run and in the other."""
        sizes = self.by_family(None)
        difference = stats.paired_difference(self.by_family(before), sizes, self.by_family(after), sizes)
        assert difference, "a run has at least one case"
        return difference

    def ids(self, cases: Mask) -> list[str]:
        return sorted(case_id for case_id, picked in zip(self._case_numbers, cases.tolist(), strict=True) if picked)

    def changes(self, before: Trials, after: Trials, kind: Any) -> Iterator[tuple[str, Any, Any]]:
        """Each case whose outcome differs, in the order of their ids, with both outcomes as a `kind`."""
        encoded: list[Any] = list(self._outcome_numbers)
        outcomes = [loads(outcome, kind) for outcome in encoded]
        cases = zip(self._case_numbers, before.outcomes, after.outcomes, strict=True)
        for case_id, was, now in sorted(case for case in cases if case[1] != case[2]):
            if not same(loads(encoded[was]), loads(encoded[now])):
                yield case_id, outcomes[was], outcomes[now]
