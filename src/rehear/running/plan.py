"""Everything that is checked and settled before an evaluation makes its first call or its folder."""

import uuid
from collections.abc import Iterator
from typing import Self

from rehear.archive.folder import Folder
from rehear.archive.records import ProvenanceCount, Recording, RunInfo, now
from rehear.cases.selection import Selected, Selection
from rehear.errors import RehearError
from rehear.models.prices import read_prices
from rehear.phrasing import plural
from rehear.policy import Policy, SourceMode
from rehear.recipes.loading import locate
from rehear.reports.run import as_runs
from rehear.running.budget import price_for_budget
from rehear.running.held_out import require_frozen, require_unseen
from rehear.running.settings import Settings
from rehear.running.setup import Setup
from rehear.running.trial import Rules, Trial
from rehear.version import VERSION


class Plan(Setup):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.settings = settings
        self.mode: SourceMode = settings.mode or ("fixture" if settings.client or settings.imported else "live")
        self.prices = [] if settings.prices is None else read_prices(settings.prices)
        if settings.budget is not None and not (settings.resume and settings.prices is None):
            price_for_budget(self.wire.model, self.prices)
        held_out = settings.split == "held-out"
        if held_out:
            self.require_frozen_match(require_frozen(self.policy), self.mode)
        else:  # A development run chooses its own policy, whichever one it started from.
            self.policy = Policy(self.policy.min_confidence)
        self.trial = Trial(self.recipe, self.wire, Rules(self.policy.min_confidence, sweep=not held_out))
        self.selection = Selection(settings.cases, self.recipe, settings.split, self.redactor)

    def __enter__(self) -> Self:
        try:
            self._check_size()
            if self.settings.split == "held-out":
                require_unseen(self.selection, self.policy)
        except BaseException:
            self.selection.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.selection.close()

    def _check_size(self) -> None:
        split, count = self.settings.split, len(self.selection)
        if not count:
            ((other, others),) = self.selection.counts.items()
            raise RehearError(f"No case is in the {split} split; the {other} split has {plural(others, 'case')}.")
        if count > self.settings.max_cases:
            raise RehearError(
                f"The {split} split has {count:,} cases, more than --max-cases ({self.settings.max_cases:,}). To run "
                f"them all, add --max-cases {count} --max-requests {count * self.settings.repeats}, or more "
                "requests if a case makes several."
            )

    def jobs(self) -> Iterator[tuple[Selected, int]]:
        for selected in self.selection:
            for repeat in range(self.settings.repeats):
                yield selected, repeat

    def reused_folders(self) -> list[Folder]:
        return [Folder(run) for run in as_runs(self.settings.reuse)]

    def describe(self, endpoint: str) -> RunInfo:
        run_id, started = str(uuid.uuid4()), now()
        fingerprints = self.selection.fingerprints[self.settings.split]
        return RunInfo(
            run_id=run_id,
            created_at=started,
            evaluated_at=started,
            mode=self.mode,
            source_mode=self.mode,
            package_version=VERSION,
            recipe=self.recipe.name,
            recipe_location=locate(self.recipe),
            recipe_fingerprint=self.recipe.fingerprint,
            dataset_fingerprint=fingerprints.dataset,
            input_fingerprint=fingerprints.input,
            answer_key_fingerprint=fingerprints.answer_key,
            split=self.settings.split,
            cases=len(self.selection),
            repeats=self.settings.repeats,
            provenance=ProvenanceCount.each(self.selection.provenance),
            requested_model=self.wire.model.name,
            model_settings=self.wire.model.public(),
            endpoint=endpoint,
            policy=self.policy,
            default_min_confidence=self.recipe.min_confidence,
            target_accuracy=self.settings.target_accuracy,
            prices=self.prices,
            recording=Recording(run_id, started, self.recipe.fingerprint, self.policy.min_confidence),
            acceptance=self.settings.acceptance,
            scorer=self.recipe.scorer.spec(),
            recipe_settings=self.recipe.settings,
        )
