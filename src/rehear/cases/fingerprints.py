"""Digests of a set of cases, which depend on neither their order nor the way their file was saved."""

from hashlib import sha256
from typing import Any, NamedTuple

from rehear.cases.case import THRESHOLD_KEY, Case, without_threshold
from rehear.cases.shared import SharedValues
from rehear.jsonio import canonical


class Fingerprints(NamedTuple):
    dataset: str
    """Whole cases."""
    input: str
    """Ids, inputs and split."""
    answer_key: str
    """Ids and expected values."""


def _input_digest(given: dict[str, Any]) -> str:
    return sha256(canonical(without_threshold(given))).hexdigest()


def input_hash(given: dict[str, Any]) -> str:
    """The short digest by which an input, exactly as it is written, is known in rows and ledgers."""
    return _input_digest(given)[:16]


class Fingerprinter:
    """Adds up one SHA-256 for each case, so that a set of any size needs no sorting and no memory."""

    def __init__(self, shared: SharedValues | None = None) -> None:
        self._shared = shared or SharedValues()
        self._dataset = self._input = self._answer_key = 0

    def add(self, case: Case) -> str:
        """Take in a case, and return its `input_hash`."""
        content = _input_digest(self._shared.canonical(case.input))
        given = sha256(canonical((case.id, case.split, content, case.input.get(THRESHOLD_KEY)))).digest()
        wanted = sha256(canonical((case.id, case.expected))).digest()
        rest = (case.family, case.rationale, case.provenance, case.contested, case.adversarial, case.metadata)
        self._input += int.from_bytes(given)
        self._answer_key += int.from_bytes(wanted)
        self._dataset += int.from_bytes(sha256(given + wanted + canonical(rest)).digest())
        return content[:16]

    def result(self) -> Fingerprints:
        totals = (self._dataset, self._input, self._answer_key)
        return Fingerprints(*(sha256(total.to_bytes(40)).hexdigest() for total in totals))
