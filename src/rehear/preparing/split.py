"""Turning labelled cases into a case file with a development and a held-out split."""

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from rehear.archive.outputs import check_output, output_file
from rehear.cases.case import Case
from rehear.cases.completing import is_made_up
from rehear.cases.content import Related
from rehear.cases.selection import SelectedCases
from rehear.cases.source import CaseSource
from rehear.credentials import Redactor, environment
from rehear.errors import RehearError
from rehear.jsonio import digest, dumps
from rehear.phrasing import plural
from rehear.policy import DEFAULT_TARGET_ACCURACY, check_target
from rehear.preparing.validate import Validation, validate
from rehear.recipes.loading import RecipeSource, load_subject


def split(
    recipe: RecipeSource,
    cases: CaseSource,
    *,
    out: str | os.PathLike[str],
    held_out: float = 0.5,
    seed: int = 0,
    keep: CaseSource | None = None,
    target_accuracy: float = DEFAULT_TARGET_ACCURACY,
) -> Validation:
    """Write the cases to a new JSON Lines file, with the share `held_out` of each label held out.

    Related cases stay together. The result depends on the cases and the seed, and not on their order. A case that
    is in the earlier file `keep`, or is related to one there, stays in that file's split.
    """
    check_target(target_accuracy)
    if not 0 < held_out < 1:
        raise RehearError(f"--held-out is a share between 0 and 1, as in 0.5, not {held_out!r}.")
    if Path(out).suffix.lower() != ".jsonl":
        raise RehearError(f"split writes JSON Lines, so --out must end in .jsonl, as in {Path(out).stem}.jsonl.")
    check_output(out)
    loaded, redactor, related = load_subject(recipe).recipe, Redactor(environment()), Related()
    earlier: list[tuple[str, str, bool]] = []
    if keep is not None:
        with SelectedCases(keep, loaded, "development", redactor) as kept:
            # Its id ties a case to its earlier self when its wording has changed.
            earlier = [(case.id, key, case.split == "held-out") for case, key in _keyed(kept, related)]
    with SelectedCases(cases, loaded, "development", redactor) as selection:
        keys, labels = [], []
        for case, key in _keyed(selection, related):
            keys.append(key)
            labels.append(sys.intern(digest(case.expected)[:16]))
        if already := selection.counts["held-out"]:
            raise RehearError(
                f"The file is already split, with {plural(already, 'case')} held out. To add cases, split a file "
                "that has no split of its own, and name this one with --keep."
            )
        groups: dict[str, list[str]] = defaultdict(list)
        for key, label in zip(keys, labels, strict=True):
            groups[related.group(key)].append(label)
        by_id = {case.id: key for (case, _, _), key in zip(selection, keys, strict=True)} if earlier else {}
        held = _held_out_groups(groups, _settled(earlier, by_id, related), held_out, seed)
        if len(held) in (0, len(groups)):
            raise RehearError(
                f"Cannot hold out {held_out:.0%} of {plural(len(keys), 'case')} in "
                f"{plural(len(groups), 'group')} of related cases: one split would be empty."
            )
        with output_file(out) as file:
            for (case, _, _), key in zip(selection, keys, strict=True):
                group = related.group(key)
                family = case.family or (group.partition(":")[2] if len(groups[group]) > 1 else None)
                placed = msgspec.structs.replace(case, family=family, split="held-out" if group in held else case.split)
                file.write(dumps(placed).decode() + "\n")
    found = validate(loaded, out, target_accuracy=target_accuracy)
    return msgspec.structs.replace(found, unused_columns=selection.reading.unused_columns)


def _keyed(selection: SelectedCases, related: Related) -> Iterator[tuple[Case, str]]:
    for case, content in zip(selection.every_case(), selection.contents.hashes, strict=True):
        # A family that was made up for copies follows their spelling, and their content ties them anyway.
        yield case, related.add(content, None if is_made_up(case) else case.family)


def _settled(earlier: list[tuple[str, str, bool]], keys_by_id: dict[str, str], related: Related) -> dict[str, bool]:
    """Whether each group that has a case in the earlier file is held out."""
    sides: dict[str, tuple[bool, str]] = {}
    for case_id, key, is_held in earlier:
        for group in {related.group(key), related.group(keys_by_id.get(case_id, key))}:
            was_held, other = sides.setdefault(group, (is_held, case_id))
            if was_held != is_held:
                raise RehearError(
                    f"The cases {other!r} and {case_id!r} are related, but --keep has them in different splits. "
                    "Move both to its development split."
                )
    return {group: is_held for group, (is_held, _) in sides.items()}


def _held_out_groups(
    groups: Mapping[str, Sequence[str]], settled: Mapping[str, bool], share: float, seed: int
) -> set[str]:
    """The groups to hold out, given the label of each of their cases. Those that are `settled` keep their side.

    Groups of several cases go first, the largest at the head, each to the side that leaves its labels closer to the
    share. Single cases then fill each label's quota. What rounding adds to one quota is taken from the next, so
    that the whole file meets the share even when its labels are too rare to divide.
    """
    totals = Counter(label for labels in groups.values() for label in labels)
    seen: Counter[str] = Counter()
    taken: Counter[str] = Counter()
    singles: dict[str, list[str]] = defaultdict(list)
    held, behind = set(), 0.0
    for name in sorted(groups, key=lambda name: (name not in settled, -len(groups[name]), digest((seed, name)))):
        if len(groups[name]) == 1 and name not in settled:
            singles[groups[name][0]].append(name)
            continue
        labels = Counter(groups[name])
        seen.update(labels)
        # Positive if holding the group out lowers the sum of the squared distances from the share.
        lack = sum(count * (share * seen[label] - taken[label] - count / 2) for label, count in sorted(labels.items()))
        size = len(groups[name])
        behind += share * size
        if not any(seen[label] > count for label, count in labels.items()):  # New labels have no balance to keep.
            lack = behind - size / 2
        if settled.get(name, lack > 0):
            behind -= size
            held.add(name)
            taken.update(labels)
    carried = 0.0
    for label in sorted(singles, key=lambda label: digest((seed, label))):
        lack = min(max(share * totals[label] - taken[label], 0), len(singles[label]))
        quota = max(0, int(lack + carried + 0.5))
        carried += lack - quota
        held.update(singles[label][:quota])
    return held
