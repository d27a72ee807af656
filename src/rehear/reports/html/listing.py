"""As many cases as fit in a page that stays small and opens at once."""

import base64
import zlib
from collections.abc import Iterable
from typing import NamedTuple

from markupsafe import Markup

from rehear.jsonio import dumps
from rehear.reports.html.cases import CaseLine, Part
from rehear.reports.html.page import script_json

MAX_CASES = 10_000
MAX_BYTES = 6_000_000
"""The tables and plots have limits of their own, which keep the whole file under 10 MB."""

_BUNDLE_BYTES = 250_000


class Listing(NamedTuple):
    cases: int
    data: Markup


def listing(cases: Iterable[tuple[CaseLine, list[Part]]]) -> Listing:
    """Lines stay plain, to be searched. Evidence goes in gzipped bundles, unpacked when a case is opened."""
    lines: list[CaseLine] = []
    bundles: list[tuple[int, str]] = []
    pending: list[bytes] = []
    size = pending_size = 0

    def pack() -> int:
        packed = base64.b64encode(zlib.compress(b"[%b]" % b",".join(pending), wbits=31)).decode()
        bundles.append((len(lines) - len(pending), packed))
        pending.clear()
        return len(packed)

    for line, parts in cases:
        evidence = dumps(parts)
        size += len(script_json(line).encode())
        # Until it is packed, evidence is counted as if it would not compress at all.
        if size + (pending_size + len(evidence)) * 4 // 3 > MAX_BYTES:
            break
        lines.append(line)
        pending.append(evidence)
        pending_size += len(evidence)
        if pending_size >= _BUNDLE_BYTES:
            size, pending_size = size + pack(), 0
    if pending:
        pack()
    return Listing(len(lines), script_json({"lines": lines, "bundles": bundles}))
