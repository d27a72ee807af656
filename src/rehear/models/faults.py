"""Why an attempt failed, and what to do about it."""

import math
import re
import time
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

import msgspec

from rehear.jsonio import dumps, loads

MAX_WAIT_SECONDS = 60
"""A server that asks for a longer wait stops the run, which can then be resumed."""
MAX_BODY_LENGTH = 65_536
"""So much of the body of a failure is kept."""

_SPENT_QUOTA = re.compile(r"insufficient_quota|billing_error|credit balance|usage limits?", re.IGNORECASE)
_DAILY_QUOTA = re.compile(r'"quotaId": ?"[^"]*PerDay')
_WRONG_KEY = re.compile(r"API_KEY_INVALID|(incorrect|invalid) API key|API key (not valid|expired)", re.IGNORECASE)
_MODERATED = re.compile(r"moderation|flagged|content.?(filter|policy|management)", re.IGNORECASE)
_WAIT_IN_BODY = re.compile(r'"retryDelay": ?"(\d+(?:\.\d+)?)s"')
# Errors in a 200 response carry a name where they carry no status.
_STATUS_OF_NAME = {
    "authentication_error": 401,
    "invalid_api_key": 401,
    "billing_error": 402,
    "insufficient_quota": 429,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "api_error": 500,
    "server_error": 500,
    "overloaded_error": 529,
}


class Remedy(Enum):
    FAIL = auto()
    """This request is at fault: fail its case and go on."""
    RETRY = auto()
    SLOW_DOWN = auto()
    """Retry, with fewer calls in flight."""
    STOP = auto()
    """Every other request would fail too."""


class Refusal(NamedTuple):
    """A server's word that it will not take a request as it is, perhaps because of one field."""

    status: int
    heading: str
    said: str
    field: str = ""
    """The one at fault, if the error says so apart from its message."""


class Fault(Exception):
    """One failed attempt. `billable` is false only when the provider cannot have done the work."""

    def __init__(
        self,
        message: str,
        remedy: Remedy = Remedy.FAIL,
        *,
        code: str = "provider-error",
        billable: bool = True,
        wait: float | None = None,
        body: str | None = None,
        refusal: Refusal | None = None,
    ) -> None:
        super().__init__(message)
        self.remedy = remedy
        self.code = code
        self.billable = billable
        self.wait = wait
        self.body = body
        self.refusal = refusal


def status_fault(status: int, headers: Mapping[str, str], body: bytes) -> Fault:
    """Classify an HTTP error as the vendors' SDKs do, and tell apart the faults that no retry can cure."""
    try:
        parsed = loads(body)
        text = dumps(parsed).decode()  # Written anew, so that each secret in it has one spelling.
    except msgspec.DecodeError:
        parsed, text = None, body.decode("utf-8", "replace").strip()
    wait = _retry_after(headers)
    if wait is None and (hint := _WAIT_IN_BODY.search(text)):  # Gemini sends no header.
        wait = float(hint[1])
    remedy, advice = _remedy(status, text, wait)
    if headers.get("x-should-retry") == "false" and remedy is not Remedy.STOP:
        remedy = Remedy.FAIL
    said = _message_in(parsed) or text or "(no body)"
    return Fault(
        f"HTTP {status}{advice}: {said}",
        remedy,
        billable=status >= 500 or status == 408,
        wait=wait,
        body=text,
        refusal=_refusal(status, f"HTTP {status}", said, parsed),
    )


def raise_embedded_error(response: Any) -> None:
    """Raise the error that a response with a success status holds, if it holds one."""
    if not isinstance(response, dict):
        raise Fault("The response is not a JSON object.", Remedy.RETRY, code="malformed")
    if not (error := response.get("error")):
        return
    status = 400
    for mark in (str(error.get("code")), str(error.get("type"))) if isinstance(error, dict) else ():
        if re.fullmatch(r"[45]\d\d", mark) or mark in _STATUS_OF_NAME:
            status = _STATUS_OF_NAME.get(mark) or int(mark)
            break
    remedy, advice = _remedy(status, str(error), None)
    heading, said = "Error in a 200 response", _message_in(response) or str(error)
    raise Fault(f"{heading}{advice}: {said}", remedy, refusal=_refusal(status, heading, said, response))


def _refusal(status: int, heading: str, said: str, body: Any) -> Refusal | None:
    if status not in (400, 403, 404, 422) or any(kind.search(said) for kind in (_MODERATED, _WRONG_KEY, _SPENT_QUOTA)):
        return None
    match body:
        case {"error": {"param": str(field)}} | {"param": str(field)}:
            return Refusal(status, heading, said, field)
    return Refusal(status, heading, said)


def _remedy(status: int, text: str, wait: float | None) -> tuple[Remedy, str]:
    if 300 <= status < 400:
        return Remedy.STOP, " (redirects are not followed, so that a key cannot reach another host)"
    if status == 401 or (status == 403 and not _MODERATED.search(text)) or (status == 400 and _WRONG_KEY.search(text)):
        return Remedy.STOP, " (check the API key)"
    if status == 404:
        return Remedy.STOP, " (check the model's name and the URL)"
    # Azure words a brief throttle as a spent quota too, but then it says how long to wait.
    if status == 402 or (status in (400, 429) and wait is None and _SPENT_QUOTA.search(text)):
        return Remedy.STOP, " (the quota is spent)"
    if status == 429 and _DAILY_QUOTA.search(text):  # Gemini names a short wait even then.
        return Remedy.STOP, " (the day's quota is spent)"
    if status not in (408, 409, 429) and status < 500:
        return Remedy.FAIL, ""
    if wait is not None and wait > MAX_WAIT_SECONDS:
        return Remedy.STOP, f" (the server asks for a wait of {wait:,.0f} s)"
    return Remedy.SLOW_DOWN if status in (429, 529) else Remedy.RETRY, ""


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """The wait that the server asks for, in seconds."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if (hint := headers.get(name)) is None:
            continue
        try:
            seconds = float(hint) / per_second
        except ValueError:
            from email.utils import mktime_tz, parsedate_tz

            if not (date := parsedate_tz(hint)):
                continue
            seconds = max(0.0, mktime_tz(date) - time.time())
        if math.isfinite(seconds) and seconds >= 0:
            return seconds
    return None


def _message_in(body: Any) -> str | None:
    match body:
        case [dict(first), *_]:  # Gemini
            return _message_in(first)
        case {"error": {"message": str(message), "metadata": {"raw": str(cause)}}}:  # OpenRouter, for a provider
            return f"{message}: {cause}"
        case (
            str(message)
            | {"error": str(message) | {"message": str(message)}}
            | {"message": str(message)}
            | {"detail": str(message) | {"message": str(message)}}
        ):
            return message
        case {"detail": list(entries)}:
            return "; ".join(_located(entry) for entry in entries if isinstance(entry, dict) and "msg" in entry)
    return None


def _located(entry: dict[str, Any]) -> str:
    steps = entry.get("loc")
    path = ".".join(str(step) for step in steps if step != "body") if isinstance(steps, list) else ""
    return f"{path}: {entry['msg']}" if path else str(entry["msg"])
