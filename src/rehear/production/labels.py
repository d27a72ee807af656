"""What people have said of logged decisions: in a sample's spreadsheet, in `rehear review`, or in any file of ids."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import UNSET

from rehear.archive.decisions import Decision, Deployment
from rehear.archive.samples import Draw
from rehear.cases.cells import CellType, LabelCells
from rehear.cases.completing import label_key
from rehear.cases.files import layout_of
from rehear.cases.source import CaseFile, CaseSource
from rehear.cases.tables import TABLES, Wanted, is_missing, listed, open_table, place_of, records
from rehear.errors import RehearError
from rehear.jsonio import preview, same
from rehear.phrasing import plural, some
from rehear.reports.exports.spreadsheet import from_spreadsheet
from rehear.reports.human_review import rulings
from rehear.reports.run import read_run
from rehear.scoring.answer_key import AnswerKey
from rehear.scoring.matchers import Matchers
from rehear.scoring.spellings import TRUTHS
from rehear.scoring.stored import answer_key_of
from rehear.sheets import folded

EXPECTED = "expected."
_VERDICTS = TRUTHS | {"right": True, "wrong": False, "correct": True, "unsure": None, "?": None}
_ONLY_PATH = ""
"""Stands for the path of a column named `label`, which only the decision can tell."""
_SAY_SO = "Put yes or no in a column named correct"


class Label(NamedTuple):
    """As it was given. What its cells mean depends on the decision."""

    file: CaseFile
    number: int
    correct: bool | None
    cells: dict[str, Any]
    """By result path. One that other rows of the file fill, and this does not, is `UNSET`."""
    is_typed: bool = False
    """The cells are JSON values already."""
    decimal_comma: bool = False
    column: str = ""
    """The name of the column of right answers, which may be that of their path."""


class Judged(NamedTuple):
    correct: bool | None
    """None until it is known."""
    expected: dict[str, Any]
    """Empty if it is known only that the decision was wrong."""


class Labelling:
    """Every label of a log, by decision id. A later file, or a later row, corrects an earlier one."""

    def __init__(
        self,
        log: Path | CaseFile,
        draws: Sequence[Draw],
        files: Iterable[CaseSource] = (),
        id: str = "id",
        label: str = "label",
    ) -> None:
        """The samples are read where they were written, in `log`'s encoding. `id` and `label` are of `files`."""
        self.labels: dict[str, Label] = {}
        self._keys: dict[int, tuple[Deployment, _Key]] = {}
        self._in_place: set[str] = set()
        self._in_files: set[str] = set()
        like = log if isinstance(log, CaseFile) else CaseFile(log)
        for path in dict.fromkeys(place_of_sample(Path(log), draw) for draw in draws):
            if path.exists():
                self._in_place |= self._read(CaseFile(path, encoding=like.encoding, null=like.null), "id", "label")
        for file in files:
            given = file if isinstance(file, CaseFile) else CaseFile(file)  # type: ignore[arg-type]
            self._in_files |= self._read(given, id, label)

    def _read(self, file: CaseFile, id: str, label: str) -> set[str]:
        """The ids that the file lists, with a label or without."""
        is_run = isinstance(file.path, str | os.PathLike) and Path(file.path).is_dir()
        rows = list(_reviewed(Path(file))) if is_run else _in_file(file, id, label)
        self.labels.update((decision_id, each) for decision_id, each in rows if each)
        return {decision_id for decision_id, _ in rows}

    def lost(self, draw: Draw) -> list[str]:
        """The decisions of a sample that is no longer where it was written, which no other file lists."""
        ids = [decision.id for decision in draw.decisions]
        return [each for each in ids if each not in self._in_files] if self._in_place.isdisjoint(ids) else []

    def require(self, draw: Draw, place: Path) -> None:
        """Were a sample gone, or another in its place, its mistakes would count as right and an alarm would lapse."""
        if lost := self.lost(draw):
            labels = "" if place.suffix else f", or the file of its labels, {place}.review.jsonl,"
            raise RehearError(
                f"The sample {place} of {draw.at[:10]}{labels} is no longer there. Put it back, or say where it is "
                f"with --labels PATH. No file lists {plural(len(lost), 'decision')} of it: {some(lost, 3)}."
            )

    def judge(self, decision: Decision, deployment: Deployment) -> Judged:
        if (label := self.labels.get(decision.id)) is None:
            return Judged(None, {})
        if id(deployment) not in self._keys:
            self._keys[id(deployment)] = deployment, _Key(deployment)
        try:
            return self._keys[id(deployment)][1].judge(decision.labels, label)
        except ValueError as error:
            where = place_of(label.file, layout_of(label.file), label.number) if label.number else label.file
            raise RehearError(f"{where}: the label of {decision.id!r} {error}.") from None


def place_of_sample(log: Path, draw: Draw) -> Path:
    return Path(os.path.relpath(log.resolve() / draw.out))


def certified_key(deployment: Deployment) -> AnswerKey:
    """With the rules under which the policy was certified."""
    selected_on = deployment.policy.selected_on
    rules = Matchers.restore((selected_on.match or None) if selected_on else None)
    return (answer_key_of(deployment.scorer) or AnswerKey({})).matching(rules)


class _Key:
    """Marks a decision against its label. It raises `ValueError`."""

    def __init__(self, deployment: Deployment) -> None:
        self._key = certified_key(deployment)
        self._cells = lru_cache(1000)(self._cell_type)

    def judge(self, decided: dict[str, Any], label: Label) -> Judged:
        spelt = {folded(path): path for path in decided}
        cells = {path if path in decided else spelt.get(folded(path), path): cell for path, cell in label.cells.items()}
        if _ONLY_PATH in cells:
            if len(decided) > 1 and folded(label.column) not in spelt:
                raise ValueError(f"could be of any of {listed([*decided])}. Name its column {EXPECTED}PATH")
            cells = {spelt.get(folded(label.column), next(iter(decided), "label")): cells[_ONLY_PATH]}
        values = {path: self._value(path, cell, label) for path, cell in cells.items()}
        expected = {path: value for path, value in values.items() if value is not UNSET}
        if expected and (problems := self._key.problems(expected)):
            raise ValueError(f"cannot be right: {problems[0]}")
        if label.correct is None:
            is_right = all(self._accepts(path, value, decided) for path, value in expected.items())
            is_whole = expected and not any(path in decided for path in values.keys() - expected.keys())
            return Judged(None, {}) if is_right and not is_whole else Judged(is_right, expected)
        # Beside a verdict, only what can be checked is.
        paths = [path for path in expected if path in decided and not self._key.matcher(path).outside]
        if label.correct and not all(self._accepts(path, expected[path], decided) for path in paths):
            raise ValueError("differs from the decision, which is also marked correct. Clear one of the two")
        return Judged(label.correct, expected or (decided if label.correct else {}))

    def _value(self, path: str, cell: Any, label: Label) -> Any:
        if problem := self._key.path_problem(path):
            raise ValueError(f"is for {path}, which {problem}")
        if cell is UNSET or label.is_typed:
            return cell
        try:
            return self._cells(path, label.file.null, label.decimal_comma).from_frame(cell)
        except ValueError as error:
            raise ValueError(f"for {path} {error}") from None

    def _cell_type(self, path: str, null: str | None, decimal_comma: bool) -> CellType:
        matcher = self._key.matcher(path)
        kind = partial(LabelCells, matcher) if matcher.is_set or matcher.is_any or matcher.outside else CellType
        return kind(self._key.shape_at(path), "expected", null=null, required=False, decimal_comma=decimal_comma)

    def _accepts(self, path: str, wanted: Any, decided: dict[str, Any]) -> bool:
        if path not in decided:
            raise ValueError(f"is for {path}, but the log does not hold what was decided there. {_SAY_SO}")
        matcher, answer = self._key.matcher(path), decided[path]
        if same(wanted, answer) or matcher.accepts(wanted, answer, spellings=True):
            return True
        if matcher.outside:
            raise ValueError(f"would need {'the judge' if matcher.is_judge else matcher} to be marked. {_SAY_SO}")
        if isinstance(wanted, str) and isinstance(answer, str) and label_key(wanted) == label_key(answer):
            raise ValueError(
                f"is {preview(wanted)}, and the decision {preview(answer)}. If they are the same, spell them alike. "
                "If not, put no in a column named correct"
            )
        return False


def _reviewed(path: Path) -> Iterator[tuple[str, Label | None]]:
    """A decision that reviewers are unsure of, or differ on, has no label."""
    ruled = rulings((run := read_run(path)).judgement_log.read()[0])
    for row in run.folder.rows(skim=True) if run.judgement_log.path.exists() else ():
        if (ruling := ruled.get(row.id)) and ruling.verdict != "unsure" and not ruling.disputed:
            yield row.id, Label(CaseFile(path), 0, ruling.verdict == "confirmed", ruling.expected or {}, True)
        else:
            yield row.id, None


def _in_file(file: CaseFile, id: str, label: str) -> list[tuple[str, Label | None]]:
    found, blank = [], []
    for number, names, cells, problem, decimal_comma in _any_rows(file, id):
        try:
            if problem:
                raise ValueError(problem)
            given = {role: _cell(cells[position]) for role, position in _columns(tuple(names), id, label).items()}
            decision_id, correct = given.pop("id"), _verdict(given.pop("correct", None))
            whole = given.pop("expected", None)
            if whole is not None and not isinstance(whole, dict):
                given[EXPECTED + _ONLY_PATH], whole = whole, None
            paths = whole or {role.removeprefix(EXPECTED): cell for role, cell in given.items() if cell is not None}
            if not paths and correct is None:
                blank.append((str(decision_id), None))
                continue
            if decision_id is None:
                raise ValueError("has a label, but no id")
        except ValueError as error:
            raise RehearError(f"{place_of(file, layout_of(file), number)}: {error}.") from None
        found.append((str(decision_id), Label(file, number, correct, paths, bool(whole), decimal_comma, label)))
    filled = {path for _, each in found for path in each.cells} - {_ONLY_PATH}
    for _, each in found:
        each.cells.update(dict.fromkeys(filled - each.cells.keys(), UNSET))
    return [*found, *blank]


def _verdict(cell: Any) -> bool | None:
    if cell is not None and str(cell).lower() not in _VERDICTS:
        raise ValueError(f"correct holds {preview(cell, 40)}, but must be yes, no or unsure")
    return _VERDICTS.get(str(cell).lower())


def _any_rows(file: CaseFile, id: str) -> Iterator[tuple[int, Sequence[str], Sequence[Any], str | None, bool]]:
    if layout_of(file) not in TABLES:
        yield from ((*record, False) for record in records(file))
        return
    with open_table(file, Wanted(file, [id])) as table:
        for number, cells, problem in table.rows(range(len(table.names))):
            yield number, table.names, [*cells, *[None] * len(table.names)], problem, table.decimal_comma


@lru_cache(64)
def _columns(names: tuple[str, ...], id: str, label: str) -> dict[str, int]:
    """Where the id, the verdict and each label are. A bare result path is none, since it may hold the decision."""
    roles = {"correct": "correct", "expected": "expected", folded(label): EXPECTED + _ONLY_PATH, folded(id): "id"}
    found: dict[str, int] = {}
    for position, name in enumerate(names):
        is_path = name.lower().startswith(EXPECTED) and folded(name) not in roles
        role = EXPECTED + name[len(EXPECTED) :] if is_path else roles.get(folded(name))
        if role and found.setdefault(role, position) != position:
            raise ValueError(f"two columns are named {name!r}")
    if "id" not in found or len(found) == 1:
        wanted = f"{label!r}, 'correct' or '{EXPECTED}PATH'" if "id" in found else repr(id)
        raise ValueError(f"there is no column {wanted}, only {listed(names)}. Name them with --id and --label")
    return found


def _cell(value: Any) -> Any:
    """None for an empty one."""
    return from_spreadsheet(value.strip()) or None if isinstance(value, str) else None if is_missing(value) else value
