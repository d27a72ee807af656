"""The project's memory of each live look at held-out cases. It holds no case text, so it can be committed."""

import codecs
import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import msgspec

from rehear.archive.files import add_line
from rehear.archive.records import RunInfo
from rehear.cases.case import Case
from rehear.cases.content import SharedParts, content_hash
from rehear.cases.fingerprints import input_hash
from rehear.errors import RehearError
from rehear.jsonio import Record, canonical, digest, dumps, loads

DEFAULT_NAME = "rehear-looks.jsonl"
_FORMATS = ("rehear-looks/1", "rehear-looks/2")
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
    files: str | None = None
    """A digest of what else the code rested on, such as its prompts. None in format 1."""
    cases: int
    input_set: str
    inputs: str = ""
    """The first 12 hex digits of each input's digest, joined. Left out when an earlier line has this `input_set`."""
    contents: str = ""
    """Likewise for each case's own content: its input without letter case, spacing or the parts in `shared`."""
    shared: SharedParts = {}


class Looks:
    """What the ledger says about one run's cases."""

    def __init__(
        self,
        ledger: Path,
        info: RunInfo,
        cases: Callable[[], Iterable[Case]],
        *,
        shared: SharedParts,
        same_application: Collection[str] = (),
        before: str | None = None,
    ) -> None:
        """`same_application` has the runs whose answers it was seen to repeat. With `before`, the ledger of then."""
        self._ledger = ledger
        self._cases = cases
        self._contents: dict[bytes, list[str]] = {}
        self._inputs = [input_hash(case.input)[:_DIGITS] for case in cases()]
        looks = _read(ledger)
        _require_writable(ledger)
        own = self._look(info, shared)
        recording = next((look for look in looks if look.run_id == info.recording.run_id), None)
        self.agrees = recording and (recording.conditions, recording.input_set) == (own.conditions, own.input_set)
        """Whether the ledger's line for the run has the run's conditions and cases. None if it has no such line."""
        inputs = {look.input_set: look.inputs for look in looks if look.inputs}
        contents = {(look.input_set, dumps(look.shared)): look.contents for look in looks if look.contents}
        self._unrecorded = None
        if all(look.run_id != own.run_id for look in looks):
            self._unrecorded = msgspec.structs.replace(
                own,
                inputs="" if own.input_set in inputs else own.inputs,
                contents="" if (own.input_set, dumps(shared)) in contents else own.contents,
            )
        files = (recording or own).files
        # Where rehear cannot see the code, equal conditions do not show that it is the same.
        is_unseen = info.model_settings.vendor == "black-box" and bool(info.identity and info.identity.is_unseen)
        self.number = 1
        self._seen: set[str] = set()
        for look in (look for look in looks if look.run_id != own.run_id and (not before or look.looked_at < before)):
            exact = _split(inputs.get(look.input_set, "")).intersection(self._inputs)
            alike = self._alike(_split(contents.get((look.input_set, dumps(look.shared)), "")), look.shared, shared)
            self.number += bool(exact or alike)
            is_repeat = look.conditions == own.conditions and (None in (look.files, files) or look.files == files)
            if is_unseen and look.run_id not in same_application:
                is_repeat = False
            self._seen |= alike - exact if is_repeat else alike | exact

    def _look(self, info: RunInfo, shared: SharedParts) -> Look:
        inputs, identity = "".join(sorted(set(self._inputs))), info.identity
        # Criteria that were chosen after a look were chosen knowing its result.
        declared = [] if info.acceptance is None else [info.acceptance]
        conditions = [info.recipe_fingerprint, info.model_settings.identity(), info.min_confidence, *declared]
        conditions += info.policy.finer_thresholds
        return Look(
            format=_FORMATS[-1],
            looked_at=info.created_at,
            run_id=info.run_id,
            recipe=info.recipe,
            model=info.requested_model,
            min_confidence=info.min_confidence,
            conditions=digest(conditions)[:16],
            files=digest([identity.files, identity.captured])[:16] if identity else None,
            cases=info.cases,
            input_set=digest(inputs)[:16],
            inputs=inputs,
            contents="".join(sorted(set(self._contents_without(shared)))),
            shared=shared,
        )

    def _alike(self, earlier: set[str], then: SharedParts, now: SharedParts) -> set[str]:
        """The inputs whose content an earlier look held. A field may since have become shared, or ceased to be."""
        return {
            given
            for shared in ((then, now, now | then) if earlier else ())
            for given, content in zip(self._inputs, self._contents_without(shared), strict=True)
            if content in earlier
        }

    def _contents_without(self, shared: SharedParts) -> list[str]:
        if (key := canonical(shared)) not in self._contents:
            self._contents[key] = [content_hash(case.input, shared, named=False)[:_DIGITS] for case in self._cases()]
        return self._contents[key]

    def was_seen(self, input_hash: str) -> bool:
        """Whether the input was evaluated before under another policy, recipe, model or wording."""
        return input_hash[:_DIGITS] in self._seen

    def record(self) -> None:
        """Note the look, once. It is called before the first outcome is stored: a run that saw nothing is no look."""
        if self._unrecorded:
            self._ledger.parent.mkdir(parents=True, exist_ok=True)
            add_line(self._ledger, dumps(self._unrecorded), public=True)
            self._unrecorded = None


def _split(joined: str) -> set[str]:
    return {joined[at : at + _DIGITS] for at in range(0, len(joined), _DIGITS)}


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
    if later := next((look.format for look in looks if look.format not in _FORMATS), None):
        raise RehearError(f"{ledger} has a line of the format {later!r}. Upgrade rehear to read it.")
    return looks
