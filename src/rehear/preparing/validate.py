"""Checking a case file without calling anything."""

import msgspec

from rehear.cases.selection import Selection
from rehear.cases.source import CaseSource
from rehear.credentials import Redactor, environment
from rehear.jsonio import Record
from rehear.policy import DEFAULT_TARGET_ACCURACY, check_target
from rehear.preparing.advice import Advice, Adviser
from rehear.recipes.loading import RecipeSource, load_subject


class Validation(Record):
    recipe: str
    development: int
    held_out: int
    advice: list[Advice] = []
    """What is allowed, but weakens the evidence."""
    unused_columns: list[str] = []


def validate(
    recipe: RecipeSource, cases: CaseSource, *, target_accuracy: float = DEFAULT_TARGET_ACCURACY
) -> Validation:
    """Count the cases of each split and advise on them, or raise `InvalidCases` with every problem that they have."""
    check_target(target_accuracy)
    loaded, adviser = load_subject(recipe).recipe, Adviser()
    with Selection(cases, loaded, "development", Redactor(environment())) as selection:
        for case, content in zip(selection.every_case(), selection.contents.hashes, strict=True):
            adviser.add(msgspec.structs.replace(case, family=selection.families.get(case.id, case.family)), content)
        advice = adviser.advice(None if loaded.min_confidence is None else target_accuracy)
        counts = selection.counts
        return Validation(
            loaded.name, counts["development"], counts["held-out"], advice, selection.reading.unused_columns
        )
