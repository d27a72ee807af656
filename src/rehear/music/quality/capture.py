"""Outputs that another tool saved: a capture, or Promptfoo's JSON export, whose config and verdicts are never read."""

from collections import Counter, defaultdict
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from rehear import RehearError
from rehear.music.profile import Count, StrictRecord
from rehear.music.quality.prompt import Prompt, as_prompt, parts_of, read_prompt
from rehear.music.quality.suite import PromptSuite
from rehear.toolkit import Record, did_you_mean, dumps, loads, read_file

CaptureProvenance = Literal["matched", "different", "unverified"]

_Hash = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
_Instant = Annotated[str, Meta(pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z\Z")]
MAX_FILE_BYTES = 256 * 2**20
HASH_LABEL = "sha256:"
"""Says what a variable's 64 hex digits are. Promptfoo's export takes bare ones for a key."""

_PROVIDER_FAILED = 2
_MAX_ERROR_LENGTH = 500
_API_NAMES = ("chat:", "messages:", "responses:", "completion:")
_STRIPPED = ("[output stripped]", "[prompt stripped]")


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
    prompts: dict[str, Prompt] = {}

    @property
    def name(self) -> str:
        return f"{self.capture.provider}/{self.capture.model}"

    def check_ids(self, suite: PromptSuite) -> None:
        for case_id, count in Counter(run.case_id for run in self.capture.runs).items():
            if case_id not in suite.fixtures:
                advice = did_you_mean(case_id, suite.fixtures) or ". Give the --fixtures that it was made with"
                raise RehearError(f"The capture has the unknown case id {case_id!r}{advice}.")
            if count > 1:
                raise RehearError(f"The capture has the duplicate case id {case_id!r}. Give each repeat its own file.")

    def changed_prompts(self, suite: PromptSuite) -> list[str]:
        def texts(prompt: Prompt) -> list[str]:
            return [(part or "").rstrip("\n") for part in parts_of(prompt)]  # Promptfoo drops a final newline.

        return [name for name, sent in self.prompts.items() if texts(sent) != texts(suite.prompts[name])]

    def provenance(self, suite: PromptSuite) -> CaptureProvenance:
        hashes = [(self.capture.fixture_hash, suite.fixture_hash), (self.capture.prompt_hash, suite.prompt_hash)]
        if self.changed_prompts(suite) or any(given not in (UNSET, current) for given, current in hashes):
            return "different"
        return "matched" if all(given == current for given, current in hashes) else "unverified"


class _Tokens(Record):
    prompt: int | None = None
    completion: int | None = None


class _ProviderResponse(Record):
    output: Any = None
    error: str | None = None
    token_usage: _Tokens | None = None
    finish_reason: str | None = None
    cached: bool | None = None


class _Provider(Record):
    id: str


class _Prompt(Record):
    raw: str = ""

    def text(self) -> Prompt:
        """The prompt itself, which the prepared config wraps in messages."""
        return as_prompt(read_prompt(self.raw)) or self.raw


class _TestCase(Record):
    vars: dict[str, Any] = {}


class _Row(Record):
    prompt_idx: int
    test_idx: int
    provider: _Provider
    prompt: _Prompt | None = None
    vars: dict[str, Any] = {}
    test_case: _TestCase | None = None
    response: _ProviderResponse | None = None
    latency_ms: float | None = None
    failure_reason: int = 0
    error: str | None = None

    def variable(self, name: str) -> Any:
        return self.vars.get(name) or (self.test_case.vars.get(name) if self.test_case else None)


class _Results(Record):
    timestamp: str
    results: list[_Row]


class _Export(Record):
    results: _Results


def read_captures(path: Path) -> list[Imported]:
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise RehearError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB.")
    document = read_file(path, Any, "capture")
    is_export = isinstance(document, dict) and "results" in document and "runs" not in document
    try:
        return _captures_in(document) if is_export else [Imported(loads(dumps(document), Capture))]
    except msgspec.DecodeError as error:
        raise RehearError(f"{path} is not a valid {'Promptfoo export' if is_export else 'capture'}: {error}.") from None


def _captures_in(export: Any) -> list[Imported]:
    """One for each provider, prompt and repeat."""
    results = msgspec.convert(export, _Export).results
    if not results.results:
        raise RehearError("The Promptfoo export holds no results.")
    groups: defaultdict[tuple[int, int], list[_Row]] = defaultdict(list)
    seen: Counter[tuple[int, str]] = Counter()
    for row in sorted(results.results, key=lambda row: row.test_idx):  # Repeats are told apart only by their order.
        key = (row.prompt_idx, _case_id(row))
        groups[row.prompt_idx, seen[key]].append(row)
        seen[key] += 1
    return [_capture(groups[key], results.timestamp) for key in sorted(groups)]


def _case_id(row: _Row) -> str:
    case_id = row.variable("caseId")
    texts = (row.response and row.response.output, row.prompt and row.prompt.raw)
    if not isinstance(case_id, str) or any(text in _STRIPPED for text in texts):
        raise RehearError(
            "The Promptfoo export lacks outputs, prompts or the variable caseId. "
            "Run the cases of `rehear recs prepare`, with no PROMPTFOO_STRIP_* setting."
        )
    return case_id


def _capture(rows: list[_Row], timestamp: str) -> Imported:
    provider, _, model = rows[0].provider.id.partition(":")
    api = next((name for name in _API_NAMES if model.startswith(name)), "")  # A model's name may hold colons too.
    fields = {
        "schemaVersion": 1,
        "provider": provider,
        "model": model.removeprefix(api) or provider,
        "capturedAt": timestamp,
        "runs": list(map(_run, rows)),
    }
    for name in ("fixtureHash", "promptHash"):
        if len(hashes := {str(row.variable(name)) for row in rows if row.variable(name)}) > 1:
            raise RehearError(f"The Promptfoo export mixes cases with more than one {name}.")
        if hashes and (labelled := hashes.pop()).startswith(HASH_LABEL):
            fields[name] = labelled.removeprefix(HASH_LABEL)
    prompts = {_case_id(row): row.prompt.text() for row in rows if row.prompt and row.prompt.raw and not _failure(row)}
    return Imported(loads(dumps(fields), Capture), prompts)


def _failure(row: _Row) -> str | None:
    """`error` alone is not one: it also holds the reason of a failed assertion."""
    response = row.response or _ProviderResponse()
    if row.failure_reason != _PROVIDER_FAILED and not response.error and response.output is not None:
        return None
    # What follows the first line may be a stack trace, with paths and keys in it.
    return (response.error or row.error or "").strip().partition("\n")[0][:_MAX_ERROR_LENGTH] or "No output."


def _run(row: _Row) -> dict[str, Any]:
    response, error = row.response or _ProviderResponse(), _failure(row)
    output = "" if error else response.output
    fields: dict[str, Any] = {
        "caseId": _case_id(row),
        "output": output if isinstance(output, str) else dumps(output).decode(),
        "finishReason": response.finish_reason,
        "error": error,
    }
    if not response.cached:  # A cached row's latency and tokens are the cache's, not the model's.
        tokens = response.token_usage or _Tokens()
        usage = _given({"inputTokens": tokens.prompt, "outputTokens": tokens.completion})
        fields |= {"elapsedMs": row.latency_ms, "usage": usage or None}
    return _given(fields)


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
