"""What a run answered, in the form of a label, and the labels that its reviewers have settled."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from rehear.archive.records import Row, RunInfo
from rehear.jsonio import same
from rehear.recipes.decided import DecidedPaths
from rehear.reports.human_review import Ruling, rulings
from rehear.reports.run import Run, RunSource, read_run
from rehear.scoring.answer_key import value_at
from rehear.scoring.stored import answer_key_of


class SettledLabel(NamedTuple):
    expected: dict[str, Any] | None
    """The label, by result path. None if its reviewers were unsure."""
    right: bool | None
    """Whether the run's answer meets it, under the run's rules. None if its reviewers were unsure."""
    disputed: bool
    """Reviewers chose different labels and nobody has settled it, so `expected` is only the latest."""

    @property
    def is_surely_right(self) -> bool:
        return bool(self.right) and not self.disputed


def settled_labels(run: RunSource, replayed: Run | None = None) -> dict[str, SettledLabel]:
    """By case id, for each case whose label has a verdict. A case that nobody has judged is absent.

    With a replay of the run, it is that replay's answers which are held to the labels.
    """
    run = read_run(run)
    ruled, run = rulings(run.judgement_log.read()[0]), replayed or run
    labels = Labels(run.info)
    return {row.id: labels.settled(row, ruled[row.id]) for row in run.rows() if row.id in ruled and not row.repeat}


class Labels:
    def __init__(self, info: RunInfo, paths: Sequence[str] = ()) -> None:
        """`paths` limits what is labelled in a case that has no label. A * stands for any one step."""
        self.decided = DecidedPaths(answer_key_of(info.scorer), only=paths)
        self.key = self.decided.key

    def answer(self, row: Row) -> dict[str, Any]:
        """At the paths of the label or, without one, at each path that holds a decision."""
        if row.expected or row.error is not None:
            return row.actual or {}
        return self.decided.of(row.ready_result)

    def standing(self, row: Row) -> dict[str, Any]:
        """What a reviewer confirms or corrects."""
        return row.expected or self.answer(row)

    def alike(self, one: dict[str, Any], other: dict[str, Any]) -> bool:
        """Whether two labels are one, whatever the order of a set's members."""
        return one.keys() == other.keys() and all(
            rule.accepts(value, other[path]) if (rule := self.key.matcher(path)).is_set else same(value, other[path])
            for path, value in one.items()
        )

    def accepting(self, row: Row) -> dict[str, Any]:
        """The changes to a label by which the run's answer would be right."""
        given = {path: value for path, value in (row.actual or {}).items() if path in row.wrong}
        return {
            path: [*rule.accepted(row.expected[path]), value] if (rule := self.key.matcher(path)).is_any else value
            for path, value in given.items()
        }

    def settled(self, row: Row, ruling: Ruling) -> SettledLabel:
        if ruling.verdict == "unsure":
            return SettledLabel(None, None, False)
        if ruling.expected is None:
            return SettledLabel(row.expected, row.correct, ruling.disputed)
        # A judge or a function cannot be asked again. Its mark stands where the label does.
        verdicts = {
            path: path not in row.wrong
            if path in row.expected and same(label, row.expected[path])
            else same(label, value_at(row.ready_result, path))
            for path, label in ruling.expected.items()
        }
        right = row.error is None and self.key.mark(row.ready_result, ruling.expected, verdicts).correct
        return SettledLabel(ruling.expected, right, ruling.disputed)
