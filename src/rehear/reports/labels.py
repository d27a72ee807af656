"""What a run answered, in the form of a label, and the labels that its reviewers have settled."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from rehear.archive.records import Row, RunInfo
from rehear.jsonio import same
from rehear.recipes.outline import outline
from rehear.reports.human_review import Ruling, rulings
from rehear.reports.run import Run, RunSource, read_run
from rehear.scoring.answer_key import AnswerKey, value_at
from rehear.scoring.matchers import EXACT, covers, field_of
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
        self.key = answer_key_of(info.scorer) or AnswerKey({})
        self._paths = paths
        fields = outline(info.scorer.get("schema", {}))
        self._notes = {field.path.replace(".N", ".*"): field.note for field in fields}

    def note(self, path: str) -> str:
        """What the result's type says of a path."""
        return self._notes.get(field_of(path), "")

    def answer(self, row: Row) -> dict[str, Any]:
        """At the paths of the label or, without one, at each path that holds a decision."""
        if row.expected or row.error is not None:
            return row.actual or {}
        return dict(self._decisions(row.ready_result, ""))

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

    def _decisions(self, value: Any, prefix: str) -> Iterator[tuple[str, Any]]:
        steps = value if isinstance(value, dict) else dict(enumerate(value)) if isinstance(value, list) else {}
        for step, part in steps.items():
            path, name = f"{prefix}{step}", str(step)
            is_named = any(covers(pattern, path) for pattern in self._paths)
            if "." in name or self.key.role(path) != "label" or (self._is_incidental(path, steps) and not is_named):
                continue
            if not is_named and self._has_parts(path, part):
                yield from self._decisions(part, f"{path}.")
            elif is_named or not self._paths:
                yield path, self.key.shape_at(path).strip(part)

    def _is_incidental(self, path: str, siblings: Collection[Any]) -> bool:
        """What depends on the threshold, says how sure the model was, or repeats an item's id."""
        name = path.rpartition(".")[2]
        return (
            any(twin in siblings for twin in (f"suggested{name[:1].upper()}{name[1:]}", f"suggested_{name}"))
            or "depends on the threshold" in self.note(path).lower()
            or name in ("confidence", "probabilities")
            or field_of(path).endswith("*.id")
        )

    def _has_parts(self, path: str, value: Any) -> bool:
        """A list of plain values is one answer, as is whatever has a rule of its own."""
        if self.key.matcher(path) != EXACT:
            return False
        return bool(value) and all(isinstance(each, dict) for each in (value if isinstance(value, list) else [value]))
