"""What format 1 worked out otherwise, so that a better figure today is not taken for damage to the old one."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from msgspec import UNSET

from rehear.archive.records import FIRST_FORMAT, Checkpoint, Row, RunInfo
from rehear.jsonio import dumps, loads
from rehear.models.exchange import OUTSIDE, Exchange
from rehear.models.protocols import wire_for
from rehear.policy import SelectedOn
from rehear.recipes.gating import is_confidence, read_answer
from rehear.scoring.shape import ValueShape
from rehear.scoring.spellings import TRUTHS, spelt
from rehear.stats.grid import THRESHOLDS

COPIES = "copies of one input now count as one family"
REPLAY_COST = "a replay's cost is now that of its own policy"
_TOKENS_ONCE_READ = 256


def revision_of(info: RunInfo, checkpoint: Checkpoint) -> str | None:
    """The rule, changed since, by which a case's responses may now give another result."""
    if info.format != FIRST_FORMAT:
        return None
    responses = b"".join(dumps(exchange.response) for exchange in checkpoint.exchanges).lower()
    if b'"logprob"' in responses:
        return "confidence from logprobs is now exact or lower"
    if b'"schema_enforcement_failed"' in responses:
        return "a reply that broke its schema now fails"
    if b"ollama" in responses:
        return "an answer to a prompt that the server cut short now fails"
    if info.model_settings.vendor == "black-box" and any(
        word in responses for word in (b'status"', b"review", b"human", b"abstain", b"escalate", b":false")
    ):
        return "an application's own status now stands"
    if info.model_settings.vendor == "black-box" and any(map(_is_read_otherwise, checkpoint.exchanges)):
        return "more shapes of an application's answer are understood, and only the gate's confidence counts"
    labels = checkpoint.case.expected.values()
    is_untyped = "schema" in info.scorer and not ValueShape([info.scorer["schema"]], {}).declared
    if is_untyped and any(not isinstance(x, str) or x.lower() in TRUTHS or spelt(x) is not None for x in labels):
        return "text now matches the number, boolean or list that it spells"
    return None


def _is_read_otherwise(exchange: Exchange) -> bool:
    answer = loads(text := dumps(exchange.response))
    if (confidence := _first_confidence(answer)) is not None:
        return is_confidence(confidence) and not 0 <= confidence <= 1
    return isinstance(answer, list) or b'"confidence"' in text or "confidence" in read_answer(answer)


def gates_unmeasured(selected_on: SelectedOn, exchange: Exchange) -> bool:
    """Whether an answer has a confidence that format 1 did not see, so that its policy let no such answer through."""
    if selected_on.identity is not UNSET or selected_on.model_settings.vendor != "black-box":
        return False
    return _is_read_otherwise(exchange) and read_answer(loads(dumps(exchange.response))).get("confidence") is not None


def _first_confidence(answer: Any) -> Any:
    match answer:
        case {"confidence": confidence} | [_, int() | float() as confidence]:
            return confidence
    return None


def on_the_grid(row: Row) -> tuple[tuple[float, int], ...]:
    """A row's outcomes as format 1 kept them: at fixed thresholds only."""
    stretches = groupby(THRESHOLDS, row.outcome_at)
    return tuple((next(thresholds), outcome) for outcome, thresholds in stretches if outcome is not None)


def was_cut_short(info: RunInfo, exchange: Exchange) -> bool:
    """Whether the embedded model may have read only the start of a text, which it now reads whole."""
    is_local = (exchange.target or info.requested_model).partition(":")[0] == "local"
    return info.format == FIRST_FORMAT and is_local and (exchange.usage.input_tokens or 0) >= _TOKENS_ONCE_READ


def upgraded_request(info: RunInfo, exchange: Exchange) -> Iterator[bytes]:
    """The request in the form in which the same question is sent today."""
    if info.format == FIRST_FORMAT and exchange.target != OUTSIDE:
        yield dumps(wire_for(exchange.target or info.model_settings).upgraded(loads(dumps(exchange.request))))
