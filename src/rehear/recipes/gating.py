"""The recipe that stands in front of every black box: it reads the application's answer, and gates it."""

import re
from typing import Any

from rehear.errors import ModelError
from rehear.jsonio import preview, schema_of
from rehear.recipes.context import Context
from rehear.recipes.recipe import recipe
from rehear.scoring.answer_key import AnswerKey, value_at
from rehear.scoring.spellings import spelt

_ALL_WELL = {"ready", "ok", "success", "succeeded", "done", "complete", "completed", "200", "true"}
_FAILED = {"error", "failed", "failure"}
_ASKS_FOR_REVIEW = re.compile(
    r"((needs?|requires?|pending|flag(ged)?_?for)[-_ ]?)?"
    r"((human|manual)[-_ ]?)?(review|human)([-_ ]?(needed|required))?"
    r"|abstain(ed)?|escalated?"
)
_ROUNDING = 0.001
"""A softmax in low precision, or one that was smoothed, may overshoot by this much."""
_SPELT_CONFIDENCE = re.compile(r"[01]?\.\d+")

UNKNOWN_SHAPE = "unknown-shape"
"""The code of a case whose answer could not be read."""


@recipe(
    name="black-box",
    definition={"revision": 1},
    scorer=AnswerKey(schema_of(dict[str, Any]), only_own_confidence=True),
)
async def gated(given: dict[str, Any], ctx: Context) -> dict[str, Any]:
    """Ready when the application's confidence reaches the threshold, unless it asks for review itself."""
    result = read_answer(await ctx.send(given), ctx._wire(None).model.confidence)
    if result.get("error"):
        raise ModelError(f"The application reported an error: {preview(result['error'], 200)}")
    if str(result.get("status")).lower() in _FAILED and "confidence" not in result:
        raise ModelError(f"The application reported an error: {preview(result, 200)}")
    if (stated := result.get("confidence")) is not None:
        if not is_confidence(stated):
            raise ModelError(f"The confidence must be a number from 0 to 1, not {preview(stated)}.", "malformed")
        result["confidence"] = stated = min(max(stated, 0), 1)
    if (own := _own_status(result)) is not None:
        return result | {"status": own}
    return result | {"status": "ready" if stated is not None and ctx.confident(stated) else "review"}


def read_answer(answer: Any, path: str | None = None) -> dict[str, Any]:
    """An answer as an object, whose `confidence` is the one to gate on. `path` is where the user says that is."""
    result = answer if isinstance(answer, dict) else _as_object(answer, path) or {"label": answer}
    if path is not None:
        found = value_at(result, path)
        return result if found is None and "confidence" not in result else result | {"confidence": found}
    # Beside anything but a label, a score may as well be the answer itself, as a toxicity is.
    if "label" in result and "confidence" not in result and is_confidence(result.get("score")):
        return result | {"confidence": result["score"]}
    return result


def is_confidence(value: Any) -> bool:
    return type(value) in (int, float) and -_ROUNDING <= value <= 1 + _ROUNDING


def _as_object(answer: Any, path: str | None) -> dict[str, Any] | None:
    """None for what can only be the label itself."""
    match answer:
        case [label, int() | float() | None as confidence]:
            return {"label": label, "confidence": confidence}
        case [[label], [float() | None as confidence]]:  # The labels and the confidences of a batch of one.
            return {"label": label, "confidence": confidence}
        case [{"label": _, "score": _} | {"confidence": _} as only]:
            return dict(only)
        case [dict(only)] if path is not None:
            return only
        case [_, *_] if all(ranking := list(map(_ranked, answer))):
            return max(filter(None, ranking), key=lambda entry: entry.get("score", entry.get("confidence")) or 0)
        case [list(only)]:
            return _as_object(only, path) if any(isinstance(part, dict | list) for part in only) else None
    return None


def _ranked(entry: Any) -> dict[str, Any] | None:
    """One of a classifier's labels with its score. With more to it, it may be one of several things found."""
    match entry:
        case [str(label), float() | None as confidence]:
            return {"label": label, "confidence": confidence}
        case {"label": _, "score": int() | float() | None} | {"label": _, "confidence": int() | float() | None}:
            return dict(entry) if len(entry) == 2 else None
    return None


def unknown_shape(result: dict[str, Any], expected: dict[str, Any]) -> ModelError | None:
    """A list that was not understood stands for the label. Only the case can show that it is no such thing."""
    if result.keys() != {"label", "status"} or not isinstance(answer := result["label"], list):
        return None
    if any(path.startswith("label.") for path in expected):
        return None
    if isinstance(label := expected.get("label", ""), str) and isinstance(listed := spelt(label), list):
        label = listed
    if label in (None, []) or (isinstance(label, list) and set(map(type, answer)) <= set(map(type, label))):
        return None
    match answer:
        case [_, str(text)] if _SPELT_CONFIDENCE.fullmatch(text):
            pass
        case _ if "label" in expected and set(map(type, answer)) in (set(), {str}, {int}):
            return None
    return ModelError(
        f"The application's answer has an unknown shape: {preview(answer, 200)}. Return a (label, confidence) pair, "
        "or an object with a confidence. If it is a list that holds one object, name the confidence with "
        "--confidence PATH.",
        UNKNOWN_SHAPE,
    )


def _own_status(result: dict[str, Any], *, is_nested: bool = False) -> Any:
    """What the application says of its answer, unless that is only that all went well."""
    for key, value in result.items():
        name, said = key.lower(), "" if isinstance(value, dict | list) else str(value).strip().lower()
        if name == "status" and not is_nested and value is not None and said not in _ALL_WELL:
            return value
        if (
            (said in ("true", "1", "yes") and _ASKS_FOR_REVIEW.fullmatch(name))
            or (said == "false" and name in ("success", "ok"))
            or (name.endswith(("status", "state")) and _ASKS_FOR_REVIEW.fullmatch(said))
            or (isinstance(value, dict) and not is_nested and _own_status(value, is_nested=True))
        ):
            return "review"
    return None
