"""Building a run's scorer again from its archive, without the recipe's code."""

from collections.abc import Callable
from typing import Any

from rehear.errors import RehearError
from rehear.scoring.answer_key import AnswerKey
from rehear.scoring.list_contract import KIND, ListContract
from rehear.scoring.scorer import Scorer

_KINDS: dict[str, Callable[[dict[str, Any]], Scorer]] = {
    "answer-key": lambda spec: AnswerKey(spec["schema"]),
    KIND: ListContract.restore,
}


def restore_scorer(spec: dict[str, Any]) -> Scorer:
    if (restore := _KINDS.get(spec["kind"])) is None:
        raise RehearError(f"This run was scored by {spec['kind']!r}, which this version of rehear does not know.")
    return restore(spec)
