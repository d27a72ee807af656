"""Saying how two sets of cases differ."""

from collections.abc import Iterable
from typing import Any

from rehear.jsonio import canonical
from rehear.phrasing import plural, some

Outline = tuple[str, str, Any]
"""A case's id, the digest of its input, and its answer key."""


def explain_differences(first: Iterable[Outline], second: Iterable[Outline], names: tuple[str, str]) -> str:
    before = {case_id: (input_hash, canonical(expected)) for case_id, input_hash, expected in first}
    after = {case_id: (input_hash, canonical(expected)) for case_id, input_hash, expected in second}
    shared = before.keys() & after.keys()
    groups = {
        f"only in {names[0]}": before.keys() - shared,
        f"only in {names[1]}": after.keys() - shared,
        "with another input": {case_id for case_id in shared if before[case_id][0] != after[case_id][0]},
        "with another answer key": {case_id for case_id in shared if before[case_id][1] != after[case_id][1]},
    }
    found = [
        f"{plural(len(ids), 'case')} {how} ({some([*map(repr, sorted(ids))], 3)})" for how, ids in groups.items() if ids
    ]
    return "; ".join(found) or "some cases have another minConfidence of their own"
