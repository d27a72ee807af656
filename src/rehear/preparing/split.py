"""Turning labelled cases into a case file with a development and a held-out split."""

import os
from collections import defaultdict
from pathlib import Path

import msgspec

from rehear.archive.outputs import check_output, output_file
from rehear.cases.case import Case
from rehear.cases.selection import Selection
from rehear.cases.source import CaseSource
from rehear.credentials import Redactor, environment
from rehear.errors import RehearError
from rehear.jsonio import digest, dumps
from rehear.phrasing import plural
from rehear.policy import DEFAULT_TARGET_ACCURACY, check_target
from rehear.preparing.assignment import held_out_groups
from rehear.preparing.kinship import Kin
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
    loaded, redactor, kin = load_subject(recipe).recipe, Redactor(environment()), Kin()
    keys: list[str] = []
    labels: list[str] = []
    distinct: dict[str, str] = {}
    earlier: list[tuple[str, str, bool]] = []

    def observe(case: Case) -> None:
        keys.append(kin.add(case))
        label = digest(case.expected)[:16]
        labels.append(distinct.setdefault(label, label))

    def remember(case: Case) -> None:
        # Its id ties a case to its earlier self when a constant input, and so its wording, has changed.
        earlier.append((case.id, kin.add(case), case.split == "held-out"))

    if keep is not None:
        Selection(keep, loaded, "development", redactor, remember).close()
    with Selection(cases, loaded, "development", redactor, observe) as selection:
        if already := selection.counts["held-out"]:
            raise RehearError(
                f"The file is already split, with {plural(already, 'case')} held out. To add cases, split a file "
                "that has no split of its own, and name this one with --keep."
            )
        groups: dict[str, list[str]] = defaultdict(list)
        for key, label in zip(keys, labels, strict=True):
            groups[kin.group(key)].append(label)
        by_id = {case.id: key for (case, _, _), key in zip(selection, keys, strict=True)} if earlier else {}
        held = held_out_groups(groups, _settled(earlier, by_id, kin), held_out, seed)
        if len(held) in (0, len(groups)):
            raise RehearError(
                f"Cannot hold out {held_out:.0%} of {plural(len(keys), 'case')} in "
                f"{plural(len(groups), 'group')} of related cases: one split would be empty."
            )
        with output_file(out) as file:
            for (case, _, _), key in zip(selection, keys, strict=True):
                group = kin.group(key)
                family = case.family or (group.partition(":")[2] if len(groups[group]) > 1 else None)
                placed = msgspec.structs.replace(case, family=family, split="held-out" if group in held else case.split)
                file.write(dumps(placed).decode() + "\n")
    found = validate(loaded, out, target_accuracy=target_accuracy)
    return msgspec.structs.replace(found, unused_columns=selection.reading.unused_columns)


def _settled(earlier: list[tuple[str, str, bool]], keys_by_id: dict[str, str], kin: Kin) -> dict[str, bool]:
    """Whether each group that has a case in the earlier file is held out."""
    sides: dict[str, tuple[bool, str]] = {}
    for case_id, key, is_held in earlier:
        for group in {kin.group(key), kin.group(keys_by_id.get(case_id, key))}:
            was_held, other = sides.setdefault(group, (is_held, case_id))
            if was_held != is_held:
                raise RehearError(
                    f"The cases {other!r} and {case_id!r} are related, but --keep has them in different splits. "
                    "Move both to its development split."
                )
    return {group: is_held for group, (is_held, _) in sides.items()}
