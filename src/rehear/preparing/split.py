"""Turning labelled cases into a case file with a development and a held-out split, and perhaps one to train on."""

import os
import sys
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from pathlib import Path

import msgspec

from rehear.archive.outputs import check_output, output_file
from rehear.cases.case import Case, CaseSplit
from rehear.cases.completing import is_made_up
from rehear.cases.content import Related
from rehear.cases.selection import SelectedCases
from rehear.cases.shared import case_lines
from rehear.cases.source import CaseSource
from rehear.credentials import Redactor, environment
from rehear.errors import RehearError
from rehear.jsonio import digest
from rehear.phrasing import plural
from rehear.policy import DEFAULT_TARGET_ACCURACY, check_target
from rehear.preparing.times import times_in, with_time, without_time
from rehear.preparing.validate import Validation, validate
from rehear.recipes.loading import RecipeSource, load_subject
from rehear.recipes.matching import Match, read_match

Places = dict[str, CaseSplit]
"""The split of each group of related cases."""


def split(
    recipe: RecipeSource,
    cases: CaseSource,
    *,
    out: str | os.PathLike[str],
    held_out: float | None = None,
    train: float = 0,
    by: str | None = None,
    seed: int = 0,
    keep: CaseSource | None = None,
    match: Match | None = None,
    target_accuracy: float = DEFAULT_TARGET_ACCURACY,
) -> Validation:
    """Write the cases to a new JSON Lines file, with the shares `train` and `held_out` of each label in those splits.

    By default, half of what is not for training is held out. Related cases stay together. The result depends on the
    cases and the seed, and not on their order. With `by`, a column of dates or numbers, the earliest cases are for
    training and the latest are held out. A case that is in the earlier file `keep`, or is related to one there, stays
    in that file's split.
    """
    check_target(target_accuracy)
    shares = _shares(train, held_out)
    if Path(out).suffix.lower() != ".jsonl":
        raise RehearError(f"split writes JSON Lines, so --out must end in .jsonl, as in {Path(out).stem}.jsonl.")
    check_output(out)
    subject, redactor, related = load_subject(recipe), Redactor(environment()), Related()
    matchers = read_match(match)
    earlier: list[tuple[str, str, CaseSplit]] = []
    if keep is not None:
        with SelectedCases(keep, subject.recipe, "development", redactor, matchers=matchers) as kept:
            # Its id ties a case to its earlier self when its wording has changed.
            earlier = [(case.id, key, case.split) for case, key in _keyed(kept, related)]
    source = with_time(cases, by) if by else cases
    with SelectedCases(source, subject.recipe, "development", redactor, subject.signature, matchers) as selection:
        selection.require_labelled(match)
        if already := next((name for name in selection.counts if name != "development"), None):
            raise RehearError(
                f"The file is already split, with {plural(selection.counts[already], 'case')} in the {already} split. "
                "To add cases, split a file that has no split of its own, and name this one with --keep."
            )
        keys, labels = [], []
        for case, key in _keyed(selection, related):
            keys.append(key)
            labels.append(sys.intern(digest(case.expected)[:16]))
        members = [related.group(key) for key in keys]
        groups: dict[str, list[str]] = defaultdict(list)
        for group, label in zip(members, labels, strict=True):
            groups[group].append(label)
        by_id = {case.id: key for case, key in zip(selection.cases(), keys, strict=True)} if earlier else {}
        settled = _settled(earlier, by_id, related)
        if by:
            places = _by_time(members, times_in(selection.cases(), by), shares) | settled
        else:
            places = _by_label(groups, settled, shares, seed)
        if empty := shares.keys() - {places[group] for group in groups}:
            raise RehearError(
                f"Cannot divide {plural(len(keys), 'case')} in {plural(len(groups), 'group')} of related cases"
                f"{', keeping equal times together' if by else ''}: the {min(empty)} split would be empty."
            )
        placed = (
            msgspec.structs.replace(
                without_time(case),
                family=case.family or (group.partition(":")[2] if len(groups[group]) > 1 else None),
                split=places[group],
            )
            for case, group in zip(selection.cases(), members, strict=True)
        )
        with output_file(out) as file:
            file.writelines(line.decode() + "\n" for line in case_lines(placed, selection.contents.shared_inputs))
    found = validate(subject.recipe, out, target_accuracy=target_accuracy, match=match)
    return msgspec.structs.replace(found, unused_columns=selection.reading.unused_columns)


def _shares(train: float, held_out: float | None) -> dict[CaseSplit, float]:
    """In order of time."""
    if not 0 <= train < 1:
        raise RehearError(f"--train is a share between 0 and 1, as in 0.5, not {train!r}.")
    held_out = (1 - train) / 2 if held_out is None else held_out
    if not 0 < held_out < 1:
        raise RehearError(f"--held-out is a share between 0 and 1, as in 0.5, not {held_out!r}.")
    if train + held_out >= 1:
        raise RehearError("--train and --held-out must leave a share for development, where the threshold is chosen.")
    shares: dict[CaseSplit, float] = {"train": train, "development": 1 - train - held_out, "held-out": held_out}
    return {name: share for name, share in shares.items() if share}


def _keyed(selection: SelectedCases, related: Related) -> Iterator[tuple[Case, str]]:
    for case, content in zip(selection.every_case(), selection.contents.hashes, strict=True):
        # A family that was made up for copies follows their spelling, and their content ties them anyway.
        yield case, related.add(content, None if is_made_up(case) else case.family)


def _settled(earlier: list[tuple[str, str, CaseSplit]], keys_by_id: dict[str, str], related: Related) -> Places:
    """The split of each group that has a case in the earlier file."""
    firsts: dict[str, tuple[CaseSplit, str]] = {}
    for case_id, key, place in earlier:
        for group in {related.group(key), related.group(keys_by_id.get(case_id, key))}:
            first_place, other = firsts.setdefault(group, (place, case_id))
            if first_place != place:
                raise RehearError(
                    f"The cases {other!r} and {case_id!r} are related, but --keep has them in different splits. "
                    f"Move both to its {'train' if 'train' in (place, first_place) else 'development'} split."
                )
    return {group: place for group, (place, _) in firsts.items()}


def _by_time(members: Sequence[str], times: Sequence[float], shares: Mapping[CaseSplit, float]) -> Places:
    """A group goes with its latest case, so that nothing is learnt from the time that it is tested on."""
    latest = dict(sorted(zip(members, times, strict=True), key=lambda member: member[1]))
    ordered = sorted(latest[group] for group in members)
    ends, names = [share * len(ordered) for share in accumulate(shares.values())][:-1], list(shares)
    middles = {time: (bisect_left(ordered, time) + bisect_right(ordered, time)) / 2 for time in set(ordered)}
    return {group: names[bisect_left(ends, middles[time])] for group, time in latest.items()}


def _by_label(
    groups: Mapping[str, Sequence[str]], settled: Places, shares: Mapping[CaseSplit, float], seed: int
) -> Places:
    places: Places = {}
    left = 1.0
    for name in (name for name in ("held-out", "train") if name in shares):
        rest = {group: labels for group, labels in groups.items() if group not in places}
        sides = {group: place == name for group, place in settled.items()}
        places |= dict.fromkeys(_share_of(rest, sides, shares[name] / left, seed), name)
        left -= shares[name]
    return {group: places.get(group, "development") for group in groups}


def _share_of(groups: Mapping[str, Sequence[str]], settled: Mapping[str, bool], share: float, seed: int) -> set[str]:
    """The groups to take, given the label of each of their cases. Those that are `settled` keep their side.

    Groups of several cases go first, the largest at the head, each to the side that leaves its labels closer to the
    share. Single cases then fill each label's quota. What rounding adds to one quota is taken from the next, so
    that the whole file meets the share even when its labels are too rare to divide.
    """
    totals = Counter(label for labels in groups.values() for label in labels)
    seen: Counter[str] = Counter()
    taken: Counter[str] = Counter()
    singles: dict[str, list[str]] = defaultdict(list)
    chosen, behind = set(), 0.0
    for name in sorted(groups, key=lambda name: (name not in settled, -len(groups[name]), digest((seed, name)))):
        if len(groups[name]) == 1 and name not in settled:
            singles[groups[name][0]].append(name)
            continue
        labels = Counter(groups[name])
        seen.update(labels)
        # Positive if taking the group lowers the sum of the squared distances from the share.
        lack = sum(count * (share * seen[label] - taken[label] - count / 2) for label, count in sorted(labels.items()))
        size = len(groups[name])
        behind += share * size
        if not any(seen[label] > count for label, count in labels.items()):  # New labels have no balance to keep.
            lack = behind - size / 2
        if settled.get(name, lack > 0):
            behind -= size
            chosen.add(name)
            taken.update(labels)
    carried = 0.0
    for label in sorted(singles, key=lambda label: digest((seed, label))):
        lack = min(max(share * totals[label] - taken[label], 0), len(singles[label]))
        quota = max(0, int(lack + carried + 0.5))
        carried += lack - quota
        chosen.update(singles[label][:quota])
    return chosen
