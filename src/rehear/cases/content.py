"""A case is its own content: its input without letter case, spacing, or the parts that all cases share."""

from array import array
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from hashlib import sha256
from itertools import islice
from typing import Any

from rehear.cases.case import THRESHOLD_KEY, Case, without_threshold
from rehear.jsonio import canonical
from rehear.texts import folded_text

SharedParts = dict[str, Any]
"""For each field or position, True if it is alike in every case, or else those of its own parts that are."""


def content_hash(given: dict[str, Any], shared: SharedParts, *, named: bool = True) -> str:
    """Unless it is `named`, an input's only field may be called `text` in one file and `request` in another."""
    own = _without(given, shared | {THRESHOLD_KEY: True} if THRESHOLD_KEY in given else shared)
    text = canonical(own if named or len(own) != 1 else next(iter(own.values())))
    text = text.lower() if text.isascii() else folded_text(text.decode()).encode()
    if b"\\" in text:
        text = text.replace(b"\\n", b"").replace(b"\\r", b"").replace(b"\\t", b"")
    return sha256(text.translate(None, b" ")).hexdigest()[:16]


def in_both(first: SharedParts, second: SharedParts) -> SharedParts:
    found = {}
    for name in first.keys() & second.keys():
        one, other = first[name], second[name]
        if part := other if one is True else one if other is True else in_both(one, other):
            found[name] = part
    return found


class Contents:
    """The contents of a set of cases, which depend on what all of them share."""

    def __init__(self) -> None:
        self.hashes = array("Q")
        """In the order of the cases. They hold once `settle` has been called."""
        self._first: dict[str, Any] = {}
        self._alike: Any = True
        self._unsettled = 0

    @classmethod
    def of(cls, cases: Iterable[Case], again: Iterable[Case]) -> "Contents":
        contents = cls()
        for case in cases:
            contents.add(case)
        contents.settle(again)
        return contents

    @property
    def shared(self) -> SharedParts:
        """Where all inputs are alike, nothing tells the prompt from the case, and nothing counts as shared."""
        return self._alike if isinstance(self._alike, dict) else {}

    @property
    def alike(self) -> SharedParts:
        """Like `shared`, but every field where all inputs are alike."""
        return dict.fromkeys(self._first, True) if self._alike is True else self.shared

    @property
    def shared_inputs(self) -> dict[str, Any]:
        """A field that was always empty is no prompt: the cases only happened to have none of it."""
        whole = {name: self._first[name] for name, part in self.shared.items() if part is True}
        return {name: value for name, value in whole.items() if value not in (None, "", [], {})}

    def add(self, case: Case) -> None:
        given = without_threshold(case.input)
        if not self.hashes:
            self._first = given
        elif self._alike and (alike := _alike_in(self._first, given, self._alike)) != self._alike:
            self._alike, self._unsettled = alike, len(self.hashes)
        self.hashes.append(int(content_hash(given, self.shared), 16))

    def settle(self, cases: Iterable[Case]) -> None:
        """Given the same cases again. What is shared is mostly plain from the first few, and only those are read."""
        for position, case in enumerate(islice(cases, self._unsettled)):
            self.hashes[position] = int(content_hash(case.input, self.shared), 16)

    @cached_property
    def has_copies(self) -> bool:
        return len(set(self.hashes)) < len(self.hashes)

    def families(self, cases: Iterable[Case]) -> dict[str, str]:
        """Given the same cases again: by id, the family of each that copies tie to more than its own."""
        if not self.has_copies:
            return {}
        counts, related, members = Counter(self.hashes), Related(), []
        for case, content in zip(cases, self.hashes, strict=True):
            if counts[content] > 1 or case.family is not None:
                members.append((case.id, case.family, related.add(content, case.family)))
        least_id: dict[str, str] = {}
        for case_id, _, key in members:
            least_id[related.group(key)] = min(case_id, least_id.get(related.group(key), case_id))
        names = {group: Related.family_in(group) or f"copies of {case_id}" for group, case_id in least_id.items()}
        return {case_id: name for case_id, own, key in members if (name := names[related.group(key)]) != own}


class Related:
    """Joins cases by family and by content, with union-find. A group is known by its least key, whatever the order."""

    def __init__(self) -> None:
        self._parents: dict[str, str] = {}

    def add(self, content: int, family: str | None) -> str:
        """Take in a case, and return a key that leads to its group."""
        key = f"wording:{content:016x}"
        if family is not None:
            least, other = sorted((self.group(key), self.group(f"family:{family}")))
            if least != other:
                self._parents[other] = least
        return key

    def group(self, key: str) -> str:
        root = key
        while root in self._parents:
            root = self._parents[root]
        while key != root:
            self._parents[key], key = root, self._parents[key]
        return root

    @staticmethod
    def family_in(group: str) -> str | None:
        return group.removeprefix("family:") if group.startswith("family:") else None


def _parts(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    return {str(position): part for position, part in enumerate(value)} if isinstance(value, list) else {}


def _alike_in(first: Any, other: Any, so_far: Any) -> Any:
    """True, the parts that are still alike, or something false."""
    if so_far is True and (first is other or first == other):
        return True
    ours, theirs, alike = _parts(first), _parts(other), {}
    for name, earlier in (dict.fromkeys(ours, True) if so_far is True else so_far).items():
        if name in theirs and (part := _alike_in(ours[name], theirs[name], earlier)):
            alike[name] = part
    return alike


def _without(value: Any, shared: SharedParts) -> Any:
    if not shared or not isinstance(value, dict | list):
        return value
    own = _parts(value).copy()
    for name, inner in shared.items():
        if inner is True:
            own.pop(name, None)
        elif name in own:
            own[name] = _without(own[name], inner)
    return own
