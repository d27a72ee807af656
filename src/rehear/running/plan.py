"""Everything that is checked and settled before an evaluation makes its first call or its folder."""

import logging
import uuid
from collections.abc import Iterator
from typing import Self

import msgspec

from rehear.archive.folder import Folder
from rehear.archive.records import FORMAT, ProvenanceCount, RecordedUnder, RunInfo, SampledFrom, now
from rehear.cases.case import Case
from rehear.cases.content import Contents, content_hash, in_both
from rehear.cases.selection import Selected, SelectedCases
from rehear.cases.source import path_of
from rehear.errors import RehearError
from rehear.models.model import Model
from rehear.models.price_table import Pricing, Terms
from rehear.models.prices import Prices, read_prices
from rehear.phrasing import plural, some
from rehear.policy import SelectedOn, SourceMode
from rehear.recipes.judge import Judge, SettledJudge, settle_judge
from rehear.recipes.loading import Subject, locate
from rehear.recipes.matching import read_match
from rehear.reports.run import as_runs
from rehear.running.budget import price_for_budget
from rehear.running.case_runner import CaseRunner, Rules
from rehear.running.judging import judge_wire
from rehear.running.recheck import changed_answer, departure_from
from rehear.running.relay import NO_RAY
from rehear.running.settings import Settings, Setup, model_difference, most_cases
from rehear.running.sources import Reusable
from rehear.scoring.matchers import Matchers, rules_phrase
from rehear.scoring.stored import spec_of
from rehear.version import VERSION

_LOG = logging.getLogger("rehear")
_FIXED_ON_RESUMING = {
    "split": "the split is another",
    "sampled_from": "--sample is another",
    "dataset_fingerprint": "the cases have changed",
    "endpoint": "the model's endpoint is another",
    "policy": "the policy is another",
    "repeats": "--repeats is another",
    "mode": "the mode is another",
    "match": "--match is another",
}


class Plan(Setup):
    settings: Settings
    judge: SettledJudge | None = None

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, watched=True)
        self.subject.code.leave_out([path_of(settings.cases), settings.prices, settings.policy, settings.looks])
        self.mode: SourceMode = settings.mode or ("fixture" if settings.client or settings.source else "live")
        self.prices = [] if settings.prices is None else read_prices(settings.prices)
        held_out = settings.split == "held-out"
        if settings.executor == "ray" and self.subject.holds_wrapped_client:
            raise RehearError(NO_RAY)
        matchers = self._matchers()
        if settings.budget is not None and not (settings.resume and settings.prices is None):
            self.require_price(self.pricing(Prices(self.prices, {})))
        if held_out:
            self.require_frozen_match(self._selected_on, self.mode)
            self.subject.code.inherit(self._selected_on.identity or None)
        else:  # A development run chooses its own policy, whichever one it started from.
            self.policy = self.policy.unfrozen
        self.subject.code.begin()
        rules = Rules(
            self.policy,
            self.timeout_for(None),
            sweep=not held_out,
            verify=True,
            matchers=matchers,
            judge=self.judge,
        )
        self.runner = CaseRunner(self.subject, self.wire, rules)
        self.selection = SelectedCases(
            settings.cases, self.recipe, settings.split, self.redactor, self.subject.signature, matchers
        )
        self._sampled_from: SampledFrom | None = None

    def __enter__(self) -> Self:
        try:
            self.selection.require_labelled(self.settings.match)
            self._take_sample()
            self._check_size()
            if self.settings.split == "held-out":
                self._check_held_out()
        except BaseException:
            self.selection.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.selection.close()

    def require_price(self, pricing: Pricing) -> None:
        """For a budget. An application that may call through rehear shows its models only as it runs."""
        if not self.subject.may_relay:
            price_for_budget(pricing, self.wire, Terms())
        if self.judge:
            price_for_budget(pricing, judge_wire(self.judge), Terms())

    def pricing(self, prices: Prices) -> Pricing:
        return Pricing(prices, self.wire.model, self.variables, has_client=self.settings.client is not None)

    def jobs(self) -> Iterator[tuple[Selected, int]]:
        for selected in self.selection:
            for repeat in range(self.settings.repeats):
                yield selected, repeat

    def describe(self, endpoint: str) -> RunInfo:
        if self.settings.split == "held-out":
            self.require_frozen_model(self._selected_on, endpoint)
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
            recording=RecordedUnder(run_id, started, self.recipe.fingerprint, self.policy.min_confidence),
            acceptance=self.settings.acceptance,
            scorer=spec_of(self.runner.scorer),
            recipe_settings=self.recipe.settings,
            signature=self.subject.signature,
            identity=self.subject.code.identity(),
            shared_inputs=self.selection.contents.shared_inputs,
            judge=self.judge and self.judge.public(),
            labelled=self.selection.labelled,
            timeout=self.runner.rules.timeout,
            sampled_from=self._sampled_from,
        )

    def reusable(self, *, ask_again: bool, also: Folder | None = None) -> list[Reusable]:
        """The earlier runs, as far as they still speak for today's code. A model's answer needs only its request."""
        given = [(Folder(run), True) for run in self.settings.share]
        given += [(Folder(run), False) for run in as_runs(self.settings.reuse)] + ([(also, False)] if also else [])
        found = []
        for folder, with_failures in given:
            if folder.manifest().status == "complete":
                folder.verify()
            info = folder.info()
            if info.source_mode == "fixture" and self.mode == "live":
                raise RehearError(f"{folder.path} holds fixture responses, which a live run cannot reuse.")
            if info.relays and info.model_settings.vendor == "black-box":
                found.append(Reusable(folder, False, with_failures))
                continue
            changes = self.subject.call_changes(info)
            doubt = f"{some(changes, 3)} changed" if changes else info.unrepeatable if self.subject.black_box else None
            doubt = doubt or (changed_answer(folder, self) if ask_again else None)
            if not doubt:
                self.subject.code.inherit(info.identity)
            elif not with_failures and (self.subject.black_box or not changes):
                _LOG.warning("Your code's own answers in %s are not reused: %s.", folder.path, doubt.rstrip("."))
            found.append(Reusable(folder, not doubt, with_failures))
        return found

    def continued(self, folder: Folder, asked: RunInfo) -> RunInfo:
        """The earlier run, under the new prices and target. Anything that affects answers must be as it was."""
        earlier = folder.info()
        changes = "; ".join(changes_between(earlier, asked, self.subject))
        if changes := changes or departure_from(folder, self) or changed_answer(folder, self) or "":
            raise RehearError(
                f"Cannot resume {folder.path}: {changes}. "
                f"Start a new run with --reuse {folder.path}, which pays only for requests that are new."
            )
        self.subject.code.inherit(earlier.identity)
        return msgspec.structs.replace(
            earlier,
            format=FORMAT,
            prices=asked.prices or earlier.prices,
            target_accuracy=asked.target_accuracy,
            identity=self.subject.code.identity(),
            shared_inputs=asked.shared_inputs,
            timeout=asked.timeout,
            scorer=asked.scorer,
            signature=asked.signature,
        )

    def _matchers(self) -> Matchers:
        frozen = (self.policy.selected_on and self.policy.selected_on.match) or {}
        matchers = read_match(self.settings.match, frozen)
        if matchers.judged:
            frozen_judge = (self.policy.selected_on and self.policy.selected_on.judge) or None
            self.judge = settle_judge(self.settings.judge, frozen_judge, self.wire.model)
            matchers.judged_by(self.judge.rule)
        elif self.settings.judge not in (None, Judge(), Judge(Model())):
            raise RehearError("--judge and --rubric need a path to judge, as in --match answer=judge.")
        if self.settings.split == "held-out" and self.policy.selected_on and matchers.rules() != frozen:
            raise RehearError(
                f"This policy was chosen under {rules_phrase(frozen)}, so it cannot be tested under "
                f"{rules_phrase(matchers.rules())}. Score its development run again, with "
                "`rehear replay RUN --match PATH=RULE --out DIR`, and use DIR's policy."
            )
        matchers.require_functions()
        return matchers

    def _take_sample(self) -> None:
        selection, size = self.selection, self.settings.sample
        if size is not None and size < len(selection):
            self._sampled_from = SampledFrom(len(selection), selection.fingerprints[selection.split].input)
            selection.narrow(selection.sample(size))

    def _check_size(self) -> None:
        split, count = self.settings.split, len(self.selection)
        if not count:
            others = (f"the {other} split has {plural(n, 'case')}" for other, n in self.selection.counts.items())
            raise RehearError(f"No case is in the {split} split; {' and '.join(others)}.")
        if count > (most := most_cases(self.settings, self.wire.model)):
            raise RehearError(
                f"The {'sample' if self._sampled_from else f'{split} split'} has {count:,} cases, more "
                f"than --max-cases ({most:,}). To run "
                f"them all, add --max-cases {count} --max-requests {count * self.settings.repeats}, or more "
                "requests if a case makes several."
            )

    @property
    def _selected_on(self) -> SelectedOn:
        if self.policy.selected_on is None:
            raise RehearError(
                "A held-out run needs a policy that was frozen on a development run. "
                "Evaluate the development split first, then pass its policy: --policy RUN/policy.json."
            )
        return self.policy.selected_on

    def _check_held_out(self) -> None:
        """Refuse cases under another prompt than the policy's, and those on which it was chosen."""
        selected_on, folder = self._selected_on, self._development_run()
        if not self.selection.labelled:
            raise RehearError("Held-out cases test a policy, which takes labels.")
        if folder:
            self._refuse_overlap(folder)
            whole = folder.info().sampled_from
            if whole and whole.input_fingerprint != self.selection.fingerprints["development"].input:
                raise RehearError(
                    "The policy was chosen on a sample, which cannot show that these held-out cases are not among the "
                    "other development cases. Use the file that it was drawn from, or the policy of a whole run."
                )
        # Otherwise validation has already shown that this file's two splits share nothing.
        elif self.selection.fingerprints["development"].input != selected_on.input_fingerprint:
            raise RehearError(
                "Cannot tell whether the policy was chosen on any of these held-out cases: its development run is not "
                "beside it, and this file's development cases are not that run's. Pass the policy.json inside the run."
            )
        for case in self.selection.cases() if selected_on.shared_inputs else ():
            if other := selected_on.other_input(case.input):
                raise RehearError(f"Case {case.id!r} cannot measure this policy: {other}")
        if folder and (departure := departure_from(folder, self)):
            raise RehearError(f"The recipe is not the one for which this policy was frozen: {departure}.")

    def _refuse_overlap(self, development: Folder) -> None:
        def cases() -> Iterator[Case]:
            return (checkpoint.case for checkpoint in development.checkpoints(skim=True))

        earlier, own = Contents.of(cases(), ()), self.selection.contents
        # With one case on either side, everything would be alike.
        shared = in_both(earlier.alike, own.alike) if earlier.shared or own.shared else {}
        contents, families, of_log = set(), set(), bool(development.info().log)
        for case in cases():  # A log's input is its row and its text, which the cases may call otherwise.
            contents.add(content_hash(case.input, {"row": True} if of_log else shared, named=not of_log))
            families.add(case.family)
        families.discard(None)
        known = (
            case
            for case in self.selection.cases()
            if case.family in families or content_hash(case.input, shared, named=not of_log) in contents
        )
        if ids := [repr(case.id) for case in known]:
            raise RehearError(
                f"The development run that chose this policy held {plural(len(ids), 'case')} of the held-out split, "
                f"or their families: {some(ids, 5)}. Move them back to the development split."
            )

    def _development_run(self) -> Folder | None:
        if self.policy.folder is None or not (self.policy.folder / "run.json").exists():
            return None
        folder = Folder(self.policy.folder)
        if folder.manifest().run_id != self._selected_on.run_id:
            return None
        folder.verify()
        return folder


def changes_between(earlier: RunInfo, asked: RunInfo, subject: Subject) -> list[str]:
    """Why a run cannot be continued as it is now asked for."""
    changes = [f"the recipe has changed ({some(changed, 3)})"] if (changed := subject.changes(earlier)) else []
    changes += [text for name, text in _FIXED_ON_RESUMING.items() if getattr(earlier, name) != getattr(asked, name)]
    if difference := model_difference(earlier.model_settings, asked.model_settings):
        changes.append(f"the model is another ({difference})")
    return changes
