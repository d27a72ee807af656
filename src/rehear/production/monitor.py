"""`monitor`: whether a policy keeps its promises, by the labels of a log's samples or of a file of predictions."""

import os
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from rehear import stats
from rehear.archive.decisions import Decision, DecisionLog
from rehear.archive.outputs import check_output
from rehear.archive.samples import read_draws
from rehear.cases.predictions import LogColumns, Predictions
from rehear.cases.source import CaseFile, CaseSource, path_of
from rehear.credentials import Redactor, environment
from rehear.errors import RehearError
from rehear.exporting import Output, require_writable, write_outputs
from rehear.phrasing import plural, some
from rehear.policy import Policy, Promise, check_target
from rehear.production.cases import write_cases
from rehear.production.labels import Labelling, place_of_sample
from rehear.production.sample import deployed, same_policy, timestamp
from rehear.production.traffic import Clock, Traffic
from rehear.reports.monitoring import Monitoring, PromiseStanding, Unsampled
from rehear.reports.numbers import rate
from rehear.reports.wording import policy_phrase
from rehear.running.settings import PathLike, taking
from rehear.stats.grid import RISK
from rehear.stats.sequential import Standing, Status

_WRONG, _RIGHT, _UNLABELLED = range(3)
_UNITS = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}
_TIMES = Clock(timestamp, lambda width: next(plural(width // n, unit) for unit, n in _UNITS.items() if width >= n))
_ROWS = Clock(lambda position: f"row {position + 1:,.0f}", lambda width: plural(width, "row"))


@dataclass(frozen=True)
class MonitorSettings:
    log: CaseSource
    """The folder of a `Decider`'s log. Or your own predictions, from the oldest, as `certify` takes them."""
    _: KW_ONLY
    policy: Policy | PathLike | None = None
    """By default, the log's latest."""
    labels: CaseSource | Sequence[CaseFile | PathLike] = ()
    """Files of labels by decision id, besides the samples, which are read from where they were written."""
    target_accuracy: float | None = None
    """In place of the overall accuracy that the policy was certified for."""
    id: str | None = None
    label: str | None = None
    """It and `id` are columns of `labels`, or of the predictions. The next four are of predictions alone."""
    prediction: str | None = None
    confidence: str | None = None
    family: str | None = None
    probability_of: str | int | None = None
    html: PathLike | None = None
    markdown: PathLike | None = None
    export: PathLike | None = None
    """A new `.jsonl` file, for the labelled decisions as cases."""
    cases: CaseSource | None = None
    """Earlier cases, of which all but the held-out go into `export` too, to be learnt from."""


@taking(MonitorSettings)
def monitor(settings: MonitorSettings) -> Monitoring:
    """Say whether a policy is holding, broken, or short of evidence.

    However often it is run, the chance that it ever calls a sound policy broken is at most 5%.
    """
    found: Monitoring
    outputs = _outputs(settings, lambda: found)
    require_writable(*outputs)
    if settings.export and check_output(settings.export).suffix != ".jsonl":
        raise RehearError(f"--export writes a .jsonl file, not {settings.export}.")
    if settings.cases is not None and not settings.export:
        raise RehearError("--cases names earlier cases to add to those of --export FILE, so it needs that too.")
    policy = Policy.read(settings.policy) if isinstance(settings.policy, str | os.PathLike) else settings.policy
    if (path := path_of(settings.log)) and (Path(path).is_dir() or not (Path(path).exists() or settings.prediction)):
        found = _of_log(DecisionLog(path), policy, settings)
    else:
        found = _of_predictions(policy, settings)
    write_outputs(*outputs)
    return found


def _outputs(settings: MonitorSettings, found: Callable[[], Monitoring]) -> list[Output]:
    if not (settings.html or settings.markdown):  # The renderers are slow to load.
        return []
    from rehear.reports.exports import markdown
    from rehear.reports.exports.monitoring import monitoring_markdown
    from rehear.reports.html import page
    from rehear.reports.html.monitoring import monitoring_html

    return [
        (settings.html, page.OPENING, lambda file: file.write(monitoring_html(found()))),
        (settings.markdown, markdown.OPENING, lambda file: file.write(monitoring_markdown(found()))),
    ]


class _Watch:
    """One policy's traffic, and for each of its promises the audited decisions, in the order in which they count."""

    def __init__(self, policy: Policy, target: float | None, clock: Clock) -> None:
        promises = policy.promises
        if target is not None:
            check_target(target)
            promises = [Promise(target), *promises[1:]]
        if not promises:
            raise RehearError(
                "The policy is not certified, so it promises nothing. Give --target-accuracy, as in 0.95."
            )
        self._audits = [(promise, bytearray(), array("d")) for promise in promises]
        self._policy, self._clock = policy, clock
        self._audited_up_to: float | None = None
        self.traffic = Traffic()
        self.unlabelled: list[str] = []
        self.unsampled = Unsampled()
        self.ready_since_sample = 0
        self.cautions: list[str] = []

    def audit(self, decision: Decision, correct: bool | None) -> None:
        for promise, outcomes, times in self._audits:
            if promise.covers(decision.labels):
                outcomes.append(_UNLABELLED if correct is None else _RIGHT if correct else _WRONG)
                times.append(decision.time)
        if correct is None:
            self.unlabelled.append(decision.id)
        else:
            self.traffic.timeline.add(decision.time, "right" if correct else "wrong")
            self._audited_up_to = max(self._audited_up_to or 0, decision.time)

    def _standings(self) -> Iterator[tuple[PromiseStanding, float | None]]:
        for promise, outcomes, times in self._audits:
            found = _tested(outcomes, times, promise.target, RISK / len(self._audits))
            standing = PromiseStanding(
                label=promise.label,
                target_accuracy=promise.target,
                status=found.status,
                sampled=len(outcomes),
                wrong=outcomes.count(_WRONG),
                unlabelled=outcomes.count(_UNLABELLED),
                accuracy=_accuracy(outcomes),
                alarm_at=found.alarm_at,
            )
            if found.broken_since:
                standing.since = self._clock.moment(times[found.broken_since - 1])
                standing.accuracy_since = _accuracy(outcomes[found.broken_since - 1 :])
            yield standing, times[found.broken_since - 1] if found.broken_since else None

    def findings(self, source: object) -> Monitoring:
        standings, falls = zip(*self._standings(), strict=True)
        statuses = {standing.status for standing in standings}
        status: Status = (
            "broken" if "broken" in statuses else "holding" if statuses == {"holding"} else "not-enough-evidence"
        )
        since = min((time for time in falls if time is not None), default=None)
        policy, clock, timeline = self._policy, self._clock, self.traffic.timeline
        total = timeline.total()
        threshold = "the recipe's threshold" if policy.min_confidence is None else policy_phrase(policy)
        return Monitoring(
            status=status,
            since=None if since is None else clock.moment(since),
            promises=list(standings),
            source=str(source),
            policy=threshold + (f", frozen on run {policy.selected_on.run_id[:8]}" if policy.selected_on else ""),
            decisions=self.traffic.size,
            ready=total["ready"],
            failed=total["failed"],
            audited_up_to=None if self._audited_up_to is None else clock.moment(self._audited_up_to),
            ready_since_sample=self.ready_since_sample,
            unlabelled=self.unlabelled,
            unsampled=self.unsampled,
            signals=self.traffic.signals(policy, clock),
            cautions=self.cautions,
            period=clock.duration(timeline.width),
            periods=list(timeline.periods(clock)),
        )


def _tested(outcomes: bytearray, times: Sequence[float], target: float, risk: float) -> Standing:
    def test(each: Any) -> Standing:
        return stats.monitor(each == _RIGHT, target, labelled=each != _UNLABELLED, risk=risk)

    found = test(in_turn := np.frombuffer(outcomes, np.uint8))
    # A late sample of old decisions must not vouch for recent ones.
    if found.status == "holding" and test(in_turn[np.argsort(times, kind="stable")]).status != "holding":
        return Standing("not-enough-evidence")
    return found


def _accuracy(outcomes: bytearray) -> float | None:
    return rate(outcomes.count(_RIGHT), len(outcomes) - outcomes.count(_UNLABELLED))


def _of_log(log: DecisionLog, policy: Policy | None, settings: MonitorSettings) -> Monitoring:
    if settings.prediction or settings.confidence or settings.family or settings.probability_of is not None:
        raise RehearError("--prediction, --confidence, --family and --probability-of are for a file of predictions.")
    deployment, deployments = deployed(log, policy)
    watch = _Watch(policy or deployment.policy, settings.target_accuracy, _TIMES)
    every_draw = read_draws(log.path)
    source = settings.log if isinstance(settings.log, CaseFile) else log.path
    labelling = Labelling(source, every_draw, _files(settings.labels), settings.id or "id", settings.label or "label")
    draws = [draw for draw in every_draw if same_policy(draw.deployment, deployment)]
    for draw in draws:
        labelling.require(draw, place := place_of_sample(log.path, draw))
        waiting = len(watch.unlabelled)
        for decision in draw.decisions:
            if decision.status == "ready":
                watch.audit(decision, labelling.judge(decision, draw.deployment).correct)
        if (waiting := len(watch.unlabelled) - waiting) > 0:
            watch.cautions.append(
                f"The sample {place}, of {draw.at[:10]}, has {plural(waiting, 'decision')} without a label."
            )

    drawn = {each.id for draw in every_draw for each in draw.decisions if each.status == "ready"}
    unmatched, up_to, others = labelling.labels.keys() - drawn, max((draw.up_to for draw in draws), default=0), 0
    for decision, under in log.skim():
        if id(under) not in deployments:
            others += 1
            unmatched.discard(decision.id)
            continue
        watch.traffic.add(decision)
        watch.ready_since_sample += decision.status == "ready" and decision.time > up_to
        if decision.id in unmatched:
            unmatched.remove(decision.id)
            if decision.status != "ready":
                watch.unsampled.review += 1
            elif (correct := labelling.judge(decision, under).correct) is not None:
                watch.unsampled.ready += 1
                watch.unsampled.ready_wrong += not correct
    watch.unsampled.unmatched = len(unmatched)
    watch.cautions += _left_out(log, sorted(unmatched), others)
    found = watch.findings(log.path)
    if settings.export:
        found.exported, cautions = write_cases(log, deployment, labelling, every_draw, settings.cases, settings.export)
        found.cautions += cautions
    return found


def _files(labels: Any) -> Sequence[CaseSource]:
    """One source may itself be a list, of dicts."""
    is_several = isinstance(labels, list | tuple) and all(isinstance(each, str | os.PathLike) for each in labels)
    return labels if is_several else [labels]


def _left_out(log: DecisionLog, unmatched: list[str], others: int) -> Iterator[str]:
    if unmatched:
        yield f"The log has no decision for {plural(len(unmatched), 'labelled id')}: {some(unmatched, 3)}."
    if others:
        yield f"Left out: {plural(others, 'decision')} under other policies."
    if log.unlogged:
        yield f"{plural(log.unlogged, 'decision')} could not be logged, and so could not be sampled."
    if log.damaged:
        yield f"Part of the log is damaged, and was left out: {some(sorted(map(str, log.damaged)), 3)}."


def _of_predictions(policy: Policy | None, settings: MonitorSettings) -> Monitoring:
    label, prediction, confidence = settings.label, settings.prediction, settings.confidence
    if not (policy and label and prediction and confidence):
        raise RehearError("A file of predictions needs --policy, --label, --prediction and --confidence.")
    if _files(settings.labels) or settings.export:
        raise RehearError("--labels and --export are for the log of a Decider. A file of predictions holds its labels.")
    if (threshold := policy.min_confidence) is None or policy.gates:
        raise RehearError("The policy has no threshold, or has named gates, so a row cannot show that it went through.")
    path, by_label = policy.label_path or "label", replace(policy, label_path="label")
    watch, families, unlabelled = _Watch(policy, settings.target_accuracy, _ROWS), set[str | None](), 0
    optional: dict[str, Any] = {"family": settings.family, "id": settings.id, "probability_of": settings.probability_of}
    columns = LogColumns(settings.log, label=label, prediction=prediction, confidence=confidence, **optional)
    with Predictions(columns, Redactor(environment()), needs_labels=False) as log:
        rows = (row for batch in log.with_unlabelled() for row in zip(*batch, strict=True))
        for position, right, predicted, sure, family, _, _ in rows:
            floor = by_label.threshold_of_label({"label": predicted}) if policy.labels else 0
            is_ready = sure is not None and sure >= max(threshold, floor)
            decision = Decision("", position - 1, "ready" if is_ready else "review", sure, {path: predicted})
            watch.traffic.add(decision)
            if is_ready and right is None:
                unlabelled += 1
                watch.ready_since_sample += 1
            elif is_ready and (family is None or family not in families):
                families.add(family)
                watch.audit(decision, right == predicted)
                watch.ready_since_sample = 0
    if unlabelled:
        watch.cautions.append(
            f"Left out: {plural(unlabelled, 'row')} that went through without a label. "
            "The verdict stands only if the labelled rows were picked at random."
        )
    return watch.findings(log.file)
