"""Outputs that another tool saved."""

from collections import Counter
from datetime import datetime
from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType

from rehear.errors import RehearError
from rehear.jsonio import Record
from rehear.music.profile import Count, StrictRecord
from rehear.music.quality.suite import Suite
from rehear.phrasing import did_you_mean

Provenance = Literal["matched", "different", "unverified"]

_Hash = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
_Instant = Annotated[str, Meta(pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z\Z")]


class TokenUsage(StrictRecord):
    input_tokens: Count | UnsetType = UNSET
    output_tokens: Count | UnsetType = UNSET


class CapturedRun(StrictRecord):
    case_id: Annotated[str, Meta(min_length=1)]
    output: Annotated[str, Meta(max_length=200_000)]
    elapsed_ms: Annotated[float, Meta(ge=0, le=1e12)] | UnsetType = UNSET
    usage: TokenUsage | UnsetType = UNSET
    finish_reason: str | UnsetType = UNSET
    """`length` if the provider cut the output off."""
    error: Annotated[str, Meta(min_length=1)] | UnsetType = UNSET
    """Why the provider gave no answer."""


class Capture(StrictRecord, kw_only=True):
    """The file format. Unknown keys are refused, which keeps a stray API key out of reports."""

    schema_version: Literal[1]
    provider: Annotated[str, Meta(min_length=1, max_length=100)]
    model: Annotated[str, Meta(min_length=1, max_length=200)]
    captured_at: _Instant
    fixture_hash: _Hash | UnsetType = UNSET
    prompt_hash: _Hash | UnsetType = UNSET
    runs: list[CapturedRun]

    def __post_init__(self) -> None:
        try:
            datetime.fromisoformat(self.captured_at)
        except ValueError:
            raise ValueError(f"capturedAt {self.captured_at!r} is not a real date and time") from None


class Imported(Record):
    """A capture, and any prompts that its source says were sent."""

    capture: Capture
    prompts: dict[str, str] = {}

    def check_ids(self, suite: Suite) -> None:
        for case_id, count in Counter(run.case_id for run in self.capture.runs).items():
            if case_id not in suite.fixtures:
                advice = did_you_mean(case_id, suite.fixtures) or ". Give the --fixtures that it was made with"
                raise RehearError(f"The capture has the unknown case id {case_id!r}{advice}.")
            if count > 1:
                raise RehearError(f"The capture has the duplicate case id {case_id!r}. Give each repeat its own file.")

    def changed_prompts(self, suite: Suite) -> list[str]:
        # Promptfoo drops a final newline from a variable.
        return [name for name, sent in self.prompts.items() if sent.rstrip("\n") != suite.prompts[name].rstrip("\n")]

    def provenance(self, suite: Suite) -> Provenance:
        hashes = [(self.capture.fixture_hash, suite.fixture_hash), (self.capture.prompt_hash, suite.prompt_hash)]
        if self.changed_prompts(suite) or any(given not in (UNSET, current) for given, current in hashes):
            return "different"
        return "matched" if all(given == current for given, current in hashes) else "unverified"
