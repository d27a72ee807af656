"""Deciding again from an archive, with no network and no credentials."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from rehear.archive.writer import refuse_existing
from rehear.cases.source import CaseSource
from rehear.errors import NotCertified, RehearError
from rehear.garbage import collected_rarely
from rehear.policy import Policy, check_target
from rehear.recipes.loading import RecipeSource, load_located, load_subject
from rehear.recipes.recipe import Recipe
from rehear.reports.build import build_report
from rehear.reports.run import Run, RunSource, read_run
from rehear.reports.wording import certificate_sentence
from rehear.running.placement import Placement
from rehear.running.replayer import Replayer
from rehear.running.settings import OnProgress, PathLike, taking


@dataclass(frozen=True)
class ReplaySettings(Placement):
    run: RunSource
    _: KW_ONLY
    min_confidence: float | None = None
    """By default the run's own policy applies again."""
    target_accuracy: float | None = None
    """Use the threshold that is certified for this ready accuracy. Raises `NotCertified` if there is none."""
    out: PathLike | None = None
    """A new folder to keep the replay in, with its frozen policy."""
    recipe: RecipeSource | None = None
    """Needed only if the recipe is neither in the catalog nor where the archive says it is in this project."""
    allow_changed_recipe: bool = False
    """Replay changed code, which must still make the recorded requests."""
    cases: CaseSource | None = None
    """The same cases with corrected labels."""
    progress: OnProgress | None = None

    def __post_init__(self) -> None:
        self.check_placement()
        if self.target_accuracy is not None:
            if self.min_confidence is not None:
                raise RehearError("Give --min-confidence or --target-accuracy, not both.")
            check_target(self.target_accuracy)


@taking(ReplaySettings)
@collected_rarely()
def replay(settings: ReplaySettings) -> Run:
    """Run the real recipe again on a run's recorded responses, under the same policy or another."""
    source = read_run(settings.run)
    if settings.out is not None:
        refuse_existing(Path(settings.out))
    choosing = settings.min_confidence is not None or settings.target_accuracy is not None
    amending = settings.allow_changed_recipe or settings.cases is not None
    if source.info.split == "held-out" and (choosing or amending):
        raise RehearError(
            "A held-out run replays only as it was run: its policy, recipe and labels are frozen. "
            "Make the change on a development run."
        )
    recipe = _recipe(source, settings)
    if choosing and recipe.min_confidence is None:
        raise RehearError(f"The recipe {recipe.name} has no threshold to choose.")
    replayer = Replayer(source, recipe, settings.cases, settings, settings.progress)
    policy = source.info.policy
    if settings.target_accuracy is not None:
        replayer.info.target_accuracy = settings.target_accuracy
        policy = Policy(_certified_threshold(replayer, source))
    elif settings.min_confidence is not None:
        policy = Policy(settings.min_confidence)
    return replayer.run(policy, settings.out)


def _certified_threshold(replayer: Replayer, source: Run) -> float:
    # The source's rows already hold every threshold's outcome, unless the code or the labels are new.
    amended = replayer.info.amendments != source.info.amendments
    measured = replayer.run(source.info.policy, None) if amended else source
    report = build_report(replayer.info, measured.folder.rows(skim=True))
    if report.suggested_min_confidence is None:
        raise NotCertified(certificate_sentence(report))
    return report.suggested_min_confidence


def _recipe(source: Run, settings: ReplaySettings) -> Recipe[Any, Any]:
    if settings.recipe is not None:
        recipe = load_subject(settings.recipe).recipe
    elif source.recipe and not (settings.allow_changed_recipe and source.info.recipe_location):
        recipe = source.recipe
    else:
        recipe = load_located(source.info.recipe_location, source.path, source.info.recipe_settings)
    if recipe.fingerprint != source.info.recipe_fingerprint and not settings.allow_changed_recipe:
        advice = (
            "To see what the new code decides on the same responses, add --allow-changed-recipe."
            if source.info.split == "development"
            else "A held-out run replays only on the code that it measured."
        )
        raise RehearError(
            f"The recipe {recipe.name} has changed since this run: its fingerprint was "
            f"{source.info.recipe_fingerprint[:12]} and is now {recipe.fingerprint[:12]}. {advice}"
        )
    return recipe
