"""The project's memory of each live look at held-out cases. It holds no case text, so it can be committed."""

import codecs
import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from rehear.archive.files import add_line
from rehear.archive.records import RunInfo
from rehear.errors import RehearError
from rehear.jsonio import Record, digest, dumps, loads

DEFAULT_NAME = "rehear-looks.jsonl"
_DIGITS = 12


class Look(Record, omit_defaults=True, kw_only=True):
    format: str
    looked_at: str
    run_id: str
    recipe: str
    model: str
    min_confidence: float | None
    conditions: str
    """A digest of the recipe's fingerprint, the model's settings, the threshold and any acceptance criteria."""
    cases: int
    input_set: str
    inputs: str = ""
    """The first 12 hex digits of each input's digest, joined. Left out when an earlier line has this `input_set`."""


class Looks:
    """What the ledger says about one run's cases."""

    def __init__(self, ledger: Path, info: RunInfo, input_hashes: Iterable[str], *, before: str | None = None) -> None:
        """With `before`, only what it said at that time."""
        self._ledger = ledger
        inputs = {input_hash[:_DIGITS] for input_hash in input_hashes}
        looks = _read(ledger)
        _require_writable(ledger)
        input_sets = {look.input_set: look.inputs for look in looks if look.inputs}
        joined = "".join(sorted(inputs))
        input_set = digest(joined)[:16]
        # Criteria that were chosen after a look were chosen knowing its result.
        declared = [] if info.acceptance is None else [info.acceptance]
        conditions = [info.recipe_fingerprint, info.model_settings.identity(), info.min_confidence, *declared]
        own = Look(
            format="rehear-looks/1",
            looked_at=info.created_at,
            run_id=info.run_id,
            recipe=info.recipe,
            model=info.requested_model,
            min_confidence=info.min_confidence,
            conditions=digest(conditions)[:16],
            cases=info.cases,
            input_set=input_set,
            inputs="" if input_set in input_sets else joined,
        )
        recording = next((look for look in looks if look.run_id == info.recording.run_id), None)
        self.agrees = (
            None if recording is None else (recording.conditions, recording.input_set) == (own.conditions, input_set)
        )
        """Whether the ledger's line for the run has the run's conditions and cases. None if it has no such line."""
        self._unrecorded = None if any(look.run_id == own.run_id for look in looks) else own
        self.number = 1
        self._seen: set[str] = set()
        for look in (look for look in looks if look.run_id != own.run_id and (not before or look.looked_at < before)):
            earlier = input_sets.get(look.input_set, "")
            if shared := inputs.intersection(earlier[at : at + _DIGITS] for at in range(0, len(earlier), _DIGITS)):
                self.number += 1
                if look.conditions != own.conditions:
                    self._seen |= shared

    def was_seen(self, input_hash: str) -> bool:
        """Whether the input was evaluated before under another policy, recipe or model."""
        return input_hash[:_DIGITS] in self._seen

    def record(self) -> None:
        """Note the look, once. It is called before the first outcome is stored: a run that saw nothing is no look."""
        if self._unrecorded:
            self._ledger.parent.mkdir(parents=True, exist_ok=True)
            add_line(self._ledger, dumps(self._unrecorded), public=True)
            self._unrecorded = None


def _require_writable(ledger: Path) -> None:
    """The look is noted only once calls have been paid for, which is too late to find out."""
    nearest = next(path for path in (ledger, *ledger.absolute().parents) if path.exists())
    if not os.access(nearest, os.W_OK) or (nearest != ledger and not nearest.is_dir()):
        raise RehearError(f"Cannot write the ledger of held-out looks, {ledger}. Name another file with --looks.")


def _read(ledger: Path) -> list[Look]:
    try:
        lines = ledger.read_bytes().removeprefix(codecs.BOM_UTF8).split(b"\n") if ledger.exists() else []
    except OSError as error:
        raise RehearError(f"Cannot read the ledger of held-out looks, {ledger}: {error.strerror}.") from None
    looks = []
    for number, line in enumerate(lines, 1):
        try:
            looks += [loads(line, Look)] if line.strip() else []
        except msgspec.DecodeError as error:
            raise RehearError(
                f"{ledger}:{number} is not a look ({error}). After a merge, keep both sides' lines."
            ) from None
    return looks
