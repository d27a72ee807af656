"""From Promptfoo's JSON export to captures. Its config and its verdicts are never read."""

import contextlib
from collections import Counter, defaultdict
from typing import Any

import msgspec

from rehear.errors import RehearError
from rehear.jsonio import Record, dumps, loads
from rehear.models.connection import MAX_ERROR_LENGTH
from rehear.music.quality.capture import Capture, Imported

HASH_LABEL = "sha256:"
"""Says what a variable's 64 hex digits are. Promptfoo's export takes bare ones for a key."""

_PROVIDER_FAILED = 2
_API_NAMES = ("chat:", "messages:", "responses:", "completion:")
_STRIPPED = ("[output stripped]", "[prompt stripped]")


class _Tokens(Record):
    prompt: int | None = None
    completion: int | None = None


class _Response(Record):
    output: Any = None
    error: str | None = None
    token_usage: _Tokens | None = None
    finish_reason: str | None = None
    cached: bool | None = None


class _Provider(Record):
    id: str


class _Prompt(Record):
    raw: str = ""

    def text(self) -> str:
        """The prompt itself, which the prepared config wraps in one message."""
        with contextlib.suppress(msgspec.DecodeError):
            match loads(self.raw.encode("utf-8", "backslashreplace")):
                case [{"role": "user", "content": str(content)}]:
                    return content
        return self.raw


class _TestCase(Record):
    vars: dict[str, Any] = {}


class _Row(Record):
    prompt_idx: int
    test_idx: int
    provider: _Provider
    prompt: _Prompt | None = None
    vars: dict[str, Any] = {}
    test_case: _TestCase | None = None
    response: _Response | None = None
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


def is_export(document: Any) -> bool:
    return isinstance(document, dict) and "results" in document and "runs" not in document


def captures_in(document: Any) -> list[Imported]:
    """One for each provider, prompt and repeat. Raises `msgspec.ValidationError`."""
    results = msgspec.convert(document, _Export).results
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
    response = row.response or _Response()
    if row.failure_reason != _PROVIDER_FAILED and not response.error and response.output is not None:
        return None
    # What follows the first line may be a stack trace, with paths and keys in it.
    return (response.error or row.error or "").strip().partition("\n")[0][:MAX_ERROR_LENGTH] or "No output."


def _run(row: _Row) -> dict[str, Any]:
    response, error = row.response or _Response(), _failure(row)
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
