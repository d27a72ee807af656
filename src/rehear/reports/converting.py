"""An archive of jev-recipes as an ordinary run. Its recipes are not here, so only what its rows show is known."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any

import msgspec

from rehear.archive.jev import JevDecision, JevExchange, JevRow, JevRun, read_jev
from rehear.archive.records import Checkpoint, Converted, ProvenanceCount, RecordedUnder, Row, RunInfo
from rehear.archive.writer import Writer, temporary_folder
from rehear.cases.case import THRESHOLD_KEY, Case
from rehear.cases.content import Contents
from rehear.cases.fingerprints import Fingerprinter, Fingerprints
from rehear.credentials import Redactor, environment
from rehear.errors import RehearError
from rehear.jsonio import differences
from rehear.models.exchange import Exchange, Usage
from rehear.models.model import Model
from rehear.policy import DEFAULT_TARGET_ACCURACY, Policy, SelectedOn
from rehear.reports.build import build_report
from rehear.reports.report import Report
from rehear.reports.run import Run
from rehear.scoring.answer_key import AnswerKey, value_at
from rehear.scoring.stored import spec_of
from rehear.stats.grid import Outcome, outcome_of
from rehear.version import VERSION

Steps = tuple[tuple[float, int], ...]

_DEFAULT_THRESHOLD = 0.8
_READY = (Outcome.READY_CORRECT, Outcome.READY_WRONG)
_DEFINED_ALIKE = (
    *("cases", "completed", "failed", "correct", "wrong", "ready", "review", "items", "correctItems"),
    *("accuracy", "completedAccuracy", "readyAccuracy", "reviewRate", "itemAccuracy", "contestedAccuracy"),
    *("adversarialAccuracy", "calibration", "latencyMs", "usage", "cost", "thresholds"),
)


def convert(path: Path, *, out: Path | None = None, target: float | None = None) -> Run:
    """With a `target`, the run's policy is the one certified for it. Its rows stay as they were decided."""
    source = read_jev(path)
    fingerprinter, contents = Fingerprinter(), Contents.of(source.cases, source.cases)
    cases = {case.id: (case, fingerprinter.add(case)) for case in source.cases}
    families = contents.families(source.cases)
    info = _describe(source, fingerprinter.result(), target or DEFAULT_TARGET_ACCURACY)
    info.shared_inputs = contents.shared_inputs
    converted = info.converted = Converted(
        version=source.package_version,
        format=source.format,
        scoring_revision=source.scoring_revision,
        source_unknown=source.mode == "replay" and source.source_mode is None,
    )
    if target:
        _require_certifiable(path, info, converted)
    checkpoints, rows = zip(*(_records(row, *cases[row.id], families) for row in source.rows), strict=True)
    if info.split == "development" and source.thresholds:
        observed = [_observed(row, source.as_run(row, cases[row.id][0])) for row in source.rows]
        gated = [_between_confidences(seen, row) for seen, row in zip(observed, source.rows, strict=True)]
        converted.ungated_cases = gated.count(None)
        for row, seen, steps in zip(rows, observed, gated, strict=True):
            # One case that breaks the rule shows that the others may only have kept it by chance.
            row.outcomes = steps if steps and (row.error or not converted.ungated_cases) else _only_at(seen)
    report = build_report(info, rows)
    converted.disagreements = _disagreements(source, report)
    folder, holder = temporary_folder() if out is None else (out, None)
    with Writer(folder, Redactor(environment())) as writer:
        try:
            writer.begin(info)
            with writer.in_bulk() as archive:
                archive(checkpoints, rows)
            writer.seal(info, report, _certified(info, report) if target else info.policy)
        except BaseException:
            writer.discard()
            raise
    run = Run(writer.path, holder=holder)
    run.path = run.path if out else path.absolute()  # The user knows it by that, and its reviews are kept beside that.
    return run


def _require_certifiable(path: Path, info: RunInfo, converted: Converted) -> None:
    if info.split == "held-out":
        why = "is held-out: it tests a threshold that was already chosen. Certify its development run"
    elif converted.source_unknown:
        why = "is a replay that does not say whether a model gave its responses. Certify the run that it replays"
    elif info.source_mode == "fixture":
        why = "holds fixtures, which say nothing of a model. Certify a live run"
    elif info.default_min_confidence is None:
        why = f"has no threshold to certify: the recipe {info.recipe} takes none"
    else:
        return
    raise RehearError(f"{path} {why}.")


def _describe(source: JevRun, fingerprints: Fingerprints, target: float) -> RunInfo:
    threshold, model = source.policy.min_confidence, source.requested_model
    own = {case.input.get(THRESHOLD_KEY, _DEFAULT_THRESHOLD) for case in source.cases}
    has_threshold = bool(source.thresholds)
    if source.split == "held-out":  # It has no table to tell by.
        has_threshold = threshold is not None or any(value_at(row.result, "status") for row in source.rows)
    info = RunInfo(
        run_id=source.run_id,
        created_at=source.created_at,
        evaluated_at=source.evaluated_at or source.created_at,
        mode=source.mode,
        source_mode=(source.source_mode or "fixture") if source.mode == "replay" else source.mode,
        source_run=source.source_run,
        package_version=VERSION,
        recipe=source.recipe,
        recipe_location=None,
        recipe_fingerprint=source.recipe_fingerprint,
        dataset_fingerprint=fingerprints.dataset,
        input_fingerprint=fingerprints.input,
        answer_key_fingerprint=fingerprints.answer_key,
        split=source.split,
        cases=len(source.cases),
        provenance=ProvenanceCount.each(Counter(case.provenance for case in source.cases)),
        requested_model=model,
        model_settings=Model(model if Model(model).vendor == "typesafe" else f"typesafe:{model}"),
        endpoint="jev-recipes",
        policy=Policy(threshold),
        default_min_confidence=(own.pop() if len(own) == 1 else _DEFAULT_THRESHOLD) if has_threshold else None,
        target_accuracy=target,
        prices=[source.price] if source.price else [],
        recording=RecordedUnder(source.run_id, source.created_at, source.recipe_fingerprint, threshold),
        scorer=spec_of(AnswerKey({}, spellings=False)),
    )
    if source.split == "held-out" and (chosen := source.policy.selected_on):
        development = {"run_id": chosen.run_id, "dataset_fingerprint": chosen.dataset_fingerprint}
        info.policy = _frozen(info.policy, msgspec.structs.replace(info, **development, input_fingerprint=""), [])
    return info


def _certified(info: RunInfo, report: Report) -> Policy:
    policy = report.certified_policy
    return _frozen(policy, info, report.models, info.target_accuracy) if policy else Policy()


def _frozen(policy: Policy, development: RunInfo, models: list[str], certified: float | None = None) -> Policy:
    """On their recipe. One of rehear's that has the same name has other prompts, and so refuses it."""
    return policy.frozen_on(
        SelectedOn(
            run_id=development.run_id,
            source_mode=development.source_mode,
            dataset_fingerprint=development.dataset_fingerprint,
            input_fingerprint=development.input_fingerprint,
            recipe=f"jev-recipes' {development.recipe}",
            recipe_fingerprint=development.recipe_fingerprint,
            model=development.requested_model,
            model_settings=development.model_settings,
            returned_models=models,
            certified_accuracy=certified,
        )
    )


def _records(given: JevRow, case: Case, input_hash: str, families: dict[str, str]) -> tuple[Checkpoint, Row]:
    exchanges = list(map(_exchange, given.exchanges))
    row = Row.unscored(case, 0, input_hash, exchanges, given.duration_ms)
    row.family = families.get(case.id, case.family)
    if given.error is not None:
        row.error = given.error or "No message."
        row.code = "call-failed" if any(call.failed for call in row.calls) else "recipe-error"
    else:
        row.correct, row.ready, row.confidence = given.correct, given.ready, given.confidence
        row.result, row.actual, row.wrong = given.result, given.actual, [] if row.correct else given.unequal_paths()
    return Checkpoint(case, exchanges, given.duration_ms), row


class _Tokens(msgspec.Struct):
    input_tokens: Annotated[int, msgspec.Meta(ge=0, le=10**12)]
    output_tokens: Annotated[int, msgspec.Meta(ge=0, le=10**12)]


def _exchange(given: JevExchange) -> Exchange:
    """A response is stored even if the recipe then rejected it, so it may hold anything."""
    response = given.response if isinstance(given.response, dict) else {}
    usage = Usage(model if isinstance(model := response.get("model"), str) else None, failed=given.error is not None)
    with suppress(msgspec.ValidationError):
        usage.input_tokens, usage.output_tokens = msgspec.structs.astuple(
            msgspec.convert(response.get("usage"), _Tokens)
        )
    return Exchange(
        request=given.request, response=given.response, error=given.error, duration_ms=given.duration_ms, usage=usage
    )


def _observed(row: JevRow, own: JevDecision | None) -> Steps:
    """The outcome at each threshold at which the recipe really ran, in order."""
    decisions = filter(None, [*row.decisions, own])
    return tuple(sorted({(each.min_confidence, int(outcome_of(each.ready, each.correct))) for each in decisions}))


def _between_confidences(observed: Steps, row: JevRow) -> Steps | None:
    """A gate can change its mind only at one of the result's confidences, so a trial speaks for its whole stretch.

    None if the trials show that the recipe is no such gate, or that a higher threshold can make a case ready.
    """
    if row.error is not None:
        return ((0.0, int(Outcome.FAILED)),)
    confidences = {confidence for confidence in _confidences(row.result) if 0 <= confidence <= 1}
    edges, highest = sorted(confidences - {1}), max(confidences, default=1)
    known: dict[int, int] = {}
    was_ready = True
    for threshold, outcome in observed:
        is_ready = outcome in _READY
        if known.setdefault(bisect_left(edges, threshold), outcome) != outcome:
            return None
        if is_ready and (threshold > highest or not was_ready):
            return None
        was_ready = is_ready
    if highest < 1:  # Above every confidence, a case goes to review.
        known.setdefault(len(edges), int(outcome_of(False, row.correct)))
    outcomes, tried = [int(Outcome.UNKNOWN)] * (len(edges) + 1), sorted(known)
    for low, high in zip(tried, [*tried[1:], len(outcomes)], strict=True):
        holds_up_to = high if known[low] not in _READY or known[low] == known.get(high) else low + 1
        outcomes[low:holds_up_to] = [known[low]] * (holds_up_to - low)
    starts = [0.0, *(math.nextafter(edge, 1) for edge in edges)]
    return tuple(next(alike) for _, alike in groupby(zip(starts, outcomes, strict=True), itemgetter(1)))


def _only_at(observed: Steps) -> Steps:
    unknown = [0.0, *(math.nextafter(threshold, 1) for threshold, _ in observed)]
    return tuple(sorted((dict.fromkeys(unknown, int(Outcome.UNKNOWN)) | dict(observed)).items()))


def _confidences(value: Any) -> Iterator[float]:
    if isinstance(value, dict):
        if type(value.get("confidence")) in (int, float):
            yield value["confidence"]
        value = list(value.values())
    if isinstance(value, list):
        for part in value:
            yield from _confidences(part)


def _disagreements(source: JevRun, report: Report) -> list[str]:
    """Each number of the stored report that the rows do not give. Intervals differ by design: ours know families."""
    ours = msgspec.to_builtins(report)
    table = {row["minConfidence"]: row for row in ours["thresholds"]}
    ours["thresholds"] = [table.get(threshold) for threshold in source.thresholds]
    ours["usage"] |= {"input_tokens": report.usage.input_tokens, "output_tokens": report.usage.output_tokens}
    return [
        f"{path} {stored} against {'none' if found is None else found}"
        for name in _DEFINED_ALIKE
        for path, stored, found in differences(source.report.get(name), ours.get(name), name)
        if type(stored) in (int, float) and found is not msgspec.UNSET and "Interval" not in path
    ]
