"""From what a user asks for to the policy that a run certifies for it. No recipe code runs."""

from collections import defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from rehear.archive.records import Goal, Row, RunInfo
from rehear.errors import RehearError
from rehear.phrasing import did_you_mean, some
from rehear.policy import OTHERS, Policy, Shares, by_name, check_target, label_key, label_name
from rehear.reports.answers import MAX_LISTED
from rehear.reports.build import build_report
from rehear.reports.run import Run


def aimed(info: RunInfo, run: Run, targets: Shares | None, goal: Goal) -> RunInfo:
    """The run with another target and goal, once it is known to have the labels which are named."""
    stricter = by_name(targets)
    overall = stricter.pop(OTHERS, info.target_accuracy)
    for label, target in ((OTHERS, overall), *stricter.items()):
        check_target(target)
        if target < overall:
            raise RehearError(
                f"The target of {label!r} is {target:g}, but a label's cannot be under the overall {overall:g}."
            )
    if len(set(map(label_key, stricter))) < len(stricter):
        raise RehearError("--target-accuracy names one label twice.")
    path = _path_of(list(stricter), run) if stricter else ""
    return replace(info, target_accuracy=overall, goal=replace(goal, labels=stricter, label_path=path))


def _path_of(labels: list[str], run: Run) -> str:
    classes = {
        path
        for path, field in run.report.fields.items()
        if field.kind != "set" and OTHERS not in path.split(".") and field.items == run.report.cases
    }
    names = defaultdict[str, set[str]](set)
    for row in run.folder.rows(skim=True):
        for path, value in (*row.expected.items(), *(row.actual or {}).items()):
            if path in classes and not isinstance(value, list | dict) and len(names[path]) < MAX_LISTED:
                names[path].add(label_name(value))
    if not (known := [name for of_path in names.values() for name in of_path]):
        raise RehearError("A label can have a target of its own only where every case is labelled with one class.")
    for label in labels:
        if label_key(label) not in map(label_key, known):
            raise RehearError(f"No case or answer of this run has the label {label!r}{did_you_mean(label, known)}.")
    paths = [path for path in sorted(names) if {*map(label_key, labels)} <= {*map(label_key, names[path])}]
    if len(paths) != 1:
        where = f"could be those of {some(paths, 3)}" if paths else "stand at different paths"
        raise RehearError(f"Labels with targets of their own must belong to one path of the result, but these {where}.")
    return paths[0]


class Choice(NamedTuple):
    policy: Policy
    cases: int
    ready: int
    ready_correct: int

    def calls(self, row: Row) -> list[int]:
        """The positions in `row.calls` of those that the case makes under this policy."""
        if branch := row.branch_under(self.policy, 0):
            return branch.calls
        return [position for position in range(len(row.calls)) if position not in row.unused]


def certified_choice(run: Run, target: float, among: int = 1) -> Choice | None:
    """`among` is the number of runs of which the best is to be taken."""
    report = build_report(aimed(run.info, run, target, Goal(among=among)), run.folder.rows(skim=True))
    if not ((policy := report.certified_policy) and (found := report.certification)):
        return None
    return Choice(policy, report.cases, found.ready, found.ready - found.wrong)
