"""A scorer as an archive keeps it. Nothing that is stored is ever run, so only rehear's own can be built again."""

from typing import Any

from rehear.errors import RehearError
from rehear.scoring.answer_key import AnswerKey
from rehear.scoring.list_contract import KIND, ListContract
from rehear.scoring.matchers import Matchers
from rehear.scoring.scorer import CUSTOM, Scorer


def spec_of(scorer: Scorer) -> dict[str, Any]:
    """A subclass of one of rehear's own scorers judges otherwise than its parent would."""
    own = scorer.spec()
    return (
        own if type(scorer) in (AnswerKey, ListContract) or own.get("kind") == CUSTOM else {"kind": CUSTOM, "spec": own}
    )


def restore_scorer(spec: dict[str, Any], *, any_kind_is_custom: bool = False) -> Scorer | None:
    """None for a scorer of the user's own. Format 1 stored those under whichever kind they named."""
    if spec.get("kind") == "answer-key":
        spellings, only_own = spec.get("spellings", False), spec.get("onlyOwnConfidence", False)
        matchers = Matchers.restore(spec.get("match"))
        return AnswerKey(spec["schema"], spellings=spellings, only_own_confidence=only_own, matchers=matchers)
    if spec.get("kind") == KIND:
        return ListContract.restore(spec)
    if spec.get("kind") == CUSTOM or any_kind_is_custom:
        return None
    raise RehearError(f"This run was scored by {spec.get('kind')!r}, which this version of rehear does not know.")


def answer_key_of(spec: dict[str, Any]) -> AnswerKey | None:
    """None for any other scorer, even one that this version does not know."""
    scorer = restore_scorer(spec) if spec.get("kind") == "answer-key" and "schema" in spec else None
    return scorer if isinstance(scorer, AnswerKey) else None
