"""The recipe that stands in front of every black box: it reads the application's answer, and gates it."""

import re
from typing import Any

from rehear.errors import ModelError
from rehear.jsonio import preview
from rehear.recipes.context import Context
from rehear.recipes.recipe import recipe

_ALL_WELL = {"ready", "ok", "success", "succeeded", "done", "complete", "completed", "200", "true"}
_FAILED = {"error", "failed", "failure"}
_ASKS_FOR_REVIEW = re.compile(
    r"((needs?|requires?|pending|flag(ged)?_?for)[-_ ]?)?"
    r"((human|manual)[-_ ]?)?(review|human)([-_ ]?(needed|required))?"
    r"|abstain(ed)?|escalated?"
)


@recipe(name="black-box", definition={"revision": 1})
async def gated(given: dict[str, Any], ctx: Context) -> dict[str, Any]:
    """Ready when the application's confidence reaches the threshold, unless it asks for review itself."""
    match await ctx.send(given):
        case dict(fields):
            result = fields
        case [label, int() | float() as confidence]:
            result = {"label": label, "confidence": confidence}
        case label:
            result = {"label": label}
    if result.get("error"):
        raise ModelError(f"The application reported an error: {preview(result['error'], 200)}")
    if str(result.get("status")).lower() in _FAILED and "confidence" not in result:
        raise ModelError(f"The application reported an error: {preview(result, 200)}")
    stated = result.get("confidence")
    if stated is not None and (type(stated) not in (int, float) or not 0 <= stated <= 1):
        raise ModelError(f"The confidence must be a number from 0 to 1, not {preview(stated)}.", "malformed")
    if (own := _own_status(result)) is not None:
        return result | {"status": own}
    return result | {"status": "ready" if stated is not None and ctx.confident(stated) else "review"}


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
