"""As many cases as fit in a page that stays small and opens at once."""

import base64
import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from markupsafe import Markup

from rehear.jsonio import dumps
from rehear.reports.html.cases import CaseLine, Part
from rehear.reports.html.page import script_json

MAX_CASES = 10_000
MAX_BYTES = 6_000_000
MAX_SEARCHED = 200_000
"""Characters of one case."""

_EXAMPLE_BYTES = 1_500_000
"""The tables and plots have limits of their own, which keep the whole file under 10 MB."""
_BUNDLE_BYTES = 250_000
_OF_A_KIND, _OF_A_GROUP = 25, 2


class Entry(NamedTuple):
    id: str
    line: CaseLine
    parts: list[Part]
    text: str
    """What a search looks at."""
    groups: list[str]
    sweep: str = ""
    """Its `stats.Outcome` at each stop of the slider, as a digit."""


class Listing:
    """Lines stay plain. Evidence and searched text go in gzipped bundles, unpacked when they are first needed."""

    def __init__(self, worst_first: Iterable[Entry]) -> None:
        self.ids: set[str] = set()
        self.cut = 0
        """Cases that are too long to be searched to their end."""
        self._lines: list[CaseLine] = []
        self._bundles: list[tuple[int, str]] = []
        self._texts: list[str] = []
        self._names: dict[str, int] = {"": 0}
        self._listed: Counter[tuple[str, str]] = Counter()
        self._add(worst_first, MAX_BYTES)
        self.worst = len(self.ids)

    def add_examples(
        self, cases: Iterable[tuple[str, str, list[str]]], entries: Callable[[set[str]], Iterable[Entry]]
    ) -> None:
        """So that every figure leads to some of its cases. Each of `cases` is an id, a kind and its groups."""
        chosen, counts = set(), self._listed.copy()
        for case_id, kind, groups in cases:
            is_needed = counts["", kind] < _OF_A_KIND or any(counts[group, kind] < _OF_A_GROUP for group in groups)
            if is_needed and case_id not in self.ids:
                chosen.add(case_id)
                counts.update((group, kind) for group in ("", *groups))
        self._add(entries(chosen), _EXAMPLE_BYTES)

    @property
    def data(self) -> Markup:
        return script_json(
            {"lines": self._lines, "bundles": self._bundles, "texts": self._texts, "names": list(self._names)}
        )

    def _add(self, entries: Iterable[Entry], room: int) -> None:
        evidence: list[bytes] = []
        texts: list[bytes] = []
        pending = 0
        for entry in entries:
            line, parts, text = entry.line, dumps(entry.parts), dumps(entry.text[:MAX_SEARCHED])
            line.groups, line.sweep = list(map(self._number, entry.groups)), self._number(entry.sweep)
            room -= len(script_json(line).encode())
            pending += len(parts) + len(text)
            if pending * 4 // 3 > room:  # Until it is packed, it is counted as if it would not compress at all.
                break
            self.ids.add(entry.id)
            self.cut += len(entry.text) > MAX_SEARCHED
            self._lines.append(line)
            self._listed.update((group, line.kind) for group in ("", *entry.groups))
            evidence.append(parts)
            texts.append(text)
            if pending >= _BUNDLE_BYTES:
                room -= self._pack(evidence, texts)
                evidence, texts, pending = [], [], 0
        if evidence:
            self._pack(evidence, texts)

    def _number(self, name: str) -> int:
        return self._names.setdefault(name, len(self._names))

    def _pack(self, evidence: list[bytes], texts: list[bytes]) -> int:
        self._bundles.append((len(self._lines) - len(evidence), _packed(evidence)))
        self._texts.append(_packed(texts))
        return len(self._bundles[-1][1]) + len(self._texts[-1])


def _packed(values: list[bytes]) -> str:
    return base64.b64encode(zlib.compress(b"[%b]" % b",".join(values), wbits=31)).decode()
