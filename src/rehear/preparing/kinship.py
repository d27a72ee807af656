"""Which cases are related: those of one family, and those whose inputs differ only in letter case or spacing."""

import unicodedata
from hashlib import sha256

from rehear.cases.case import Case, without_threshold
from rehear.jsonio import canonical


def wording(case: Case) -> str:
    """A digest of the input that ignores letter case and spacing."""
    text = canonical(without_threshold(case.input))
    text = text.lower() if text.isascii() else unicodedata.normalize("NFKC", text.decode()).casefold().encode()
    for escape in (b"\\n", b"\\r", b"\\t"):
        text = text.replace(escape, b"")
    return sha256(text.translate(None, b" ")).hexdigest()[:16]


class Kin:
    """Joins cases into groups, by union-find. A group is known by its least key, whatever the order of its cases."""

    def __init__(self) -> None:
        self._parents: dict[str, str] = {}

    def add(self, case: Case) -> str:
        """Take in a case, and return a key that leads to its group."""
        key = f"wording:{wording(case)}"
        if case.family is not None:
            least, other = sorted((self.group(key), self.group(f"family:{case.family}")))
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
