"""Choosing a move in any game whose state and moves are JSON."""

from typing import Annotated, Any

import msgspec

import rehear
from rehear import shapes
from rehear.jsonio import dumps, preview
from rehear.models.questions import MAX_OPTIONS
from rehear.returnable import Returnable

_QUESTION = shapes.guarded(
    "Which legal action is best for the player now? Pursue the objective under the rules, where they are given, "
    "and otherwise play to win."
)


class GameInput(msgspec.Struct, rename="camel"):
    game_state: Any
    player_state: Any
    legal_actions: Annotated[list[Any], msgspec.Meta(max_length=MAX_OPTIONS)]
    rules: Any = msgspec.UNSET
    objective: Any = msgspec.UNSET


class GameResult(Returnable, msgspec.Struct):
    selection: str
    """The action's position, as `action_0`, `action_1` and so on."""
    action: Any
    """The caller's own value. It is compared exactly, whatever its keys are named."""
    confidence: float
    probabilities: dict[str, float]
    model: str | None
    usage: rehear.Tokens


def _labelled(given: GameInput) -> dict[str, Any]:
    return {f"action_{index}": action for index, action in enumerate(given.legal_actions)}


def _check_legal(given: GameInput, expected: dict[str, Any]) -> str | None:
    results = ({"selection": label, "action": action} for label, action in _labelled(given).items())
    if any(game_action.scorer.mark(result, expected).correct for result in results):
        return None
    return f"none of the input's legalActions gives the expected {preview(expected)}"


@rehear.recipe(
    name="game-action",
    min_confidence=None,
    check=_check_legal,
    definition={"revision": 1, "question": _QUESTION},
    example={
        "gameState": {"stonesLeft": 2},
        "playerState": {"turn": True},
        "legalActions": [{"take": 1}, {"take": 2}],
        "rules": "Whoever takes the last stone wins.",
    },
)
async def game_action(given: GameInput, ctx: rehear.Context) -> GameResult | None:
    """Pick one of a game's legal actions. With none to pick from, the result is null."""
    if not (actions := _labelled(given)):
        return None
    state = {name: value for name, value in msgspec.to_builtins(given).items() if name != "legalActions"}
    options = {label: dumps(action).decode() for label, action in actions.items()}
    answer = await ctx.choose(_QUESTION, options, state=state)
    return GameResult(
        answer.choice, actions[answer.choice], answer.confidence, answer.probabilities, ctx.model, ctx.usage
    )
