"""`sample`: logged decisions drawn at random, for people to label."""

import csv
import heapq
import os
import random
import uuid
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rehear.archive.decisions import Decision, DecisionLog, Deployment, Logged
from rehear.archive.judgements import JudgementLog
from rehear.archive.outputs import check_output, output_file
from rehear.archive.records import ProvenanceCount, RecordedUnder, RunInfo, now
from rehear.archive.samples import Draw, drawing
from rehear.archive.writer import Writer, refuse_existing
from rehear.cases.case import UNSPECIFIED
from rehear.cases.fingerprints import Fingerprinter
from rehear.credentials import Redactor, environment
from rehear.errors import RehearError
from rehear.jsonio import Record, dumps
from rehear.phrasing import plural
from rehear.policy import DEFAULT_TARGET_ACCURACY, Policy
from rehear.production.labels import EXPECTED, certified_key
from rehear.reports.build import build_report
from rehear.reports.exports.spreadsheet import for_spreadsheet
from rehear.running.engine import frozen_policy
from rehear.running.settings import PathLike

MAX_SIZE = 10_000


class Sample(Record, kw_only=True):
    out: str
    ids: list[str]
    """From the oldest decision. They are fewer than were asked for only if no more are left."""
    earlier: int
    """How many of them are older than the last sample."""
    left: int
    """How many more could be drawn."""
    other_policies: int
    """Decisions that were passed over, because they were made under another policy."""


def sample(
    log: PathLike,
    *,
    size: int,
    out: PathLike,
    policy: Policy | PathLike | None = None,
    since: datetime | str | None = None,
    with_review: bool = False,
) -> Sample:
    """Draw from the decisions that went through since the last sample, and never the same one twice.

    `out` is a new `.csv` or `.jsonl` file, or else a new folder for `rehear review`. `policy` is by default the log's
    latest. `since` stands in for the time of the last sample, and is in UTC unless it has a zone. `with_review` draws
    from the decisions that went to review too, as a new certificate needs.
    """
    if not 1 <= size <= MAX_SIZE:
        raise RehearError(f"--size must be from 1 to {MAX_SIZE:,}, not {size}.")
    write, start, reader = _writer_for(out := Path(out)), _seconds(since) if since else 0, DecisionLog(log)
    deployment, deployments = deployed(reader, policy)
    with drawing(reader.path) as draws:
        refuse_existing(out) if write is _write_run else check_output(out)
        up_to = [draw.up_to for draw in draws if same_policy(draw.deployment, deployment)]
        urn = _Urn(size, () if since else up_to, taken={decision.id for draw in draws for decision in draw.decisions})
        statuses, others = ("ready", "review") if with_review else ("ready",), 0
        for decision, under in reader.skim():
            if id(under) not in deployments:
                others += 1
            elif decision.status in statuses and decision.time >= start:
                urn.offer(decision)
        drawn = urn.drawn()
        # An application may have given one id to several decisions.
        found = {each.decision.id: each for each in reader.fetch(drawn) if each.decision == drawn[each.decision.id]}
        if not found:
            others_too = f" {plural(others, 'decision')} came under other policies: see --policy." if others else ""
            when = " since then" if since else ""
            raise RehearError(f"{log} holds no decision that went through{when} and has not been drawn.{others_too}")
        write(out, deployment, list(found.values()))
        # It counts only once it can be labelled.
        draws.append(
            Draw(
                at=now(),
                out=os.path.relpath(out.resolve(), reader.path.resolve()),
                deployment=deployment,
                up_to=urn.latest,
                with_review=with_review,
                decisions=[drawn[decision_id] for decision_id in found],
            )
        )
    earlier = sum(drawn[decision_id].time <= max(up_to, default=0) for decision_id in found)
    return Sample(out=str(out), ids=list(found), earlier=earlier, left=urn.offered - len(found), other_policies=others)


def deployed(log: DecisionLog, policy: Policy | PathLike | None) -> tuple[Deployment, set[int]]:
    """The latest deployment under a policy, and the `id` of every one."""
    deployments = [part.deployment for part in reversed(log.parts)]
    if policy is not None:
        wanted = policy if isinstance(policy, Policy) else Policy.read(policy)
        deployments = [each for each in deployments if _name(each.policy) == _name(wanted)]
        if not deployments:
            raise RehearError(f"No decision in {log.path} was made under that policy. Without --policy, its latest is.")
    return deployments[0], {id(each) for each in deployments if same_policy(each, deployments[0])}


def same_policy(one: Deployment, other: Deployment) -> bool:
    """A policy that is not frozen names no recipe or model of its own."""
    terms = [(_name(each.policy), each.recipe_fingerprint, each.model_settings.name) for each in (one, other)]
    return one.policy.checksum == other.policy.checksum if one.policy.checksum else terms[0] == terms[1]


def _name(policy: Policy) -> str | Policy:
    return policy.checksum or policy


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def _seconds(since: datetime | str) -> float:
    try:
        moment = datetime.fromisoformat(since.removesuffix(" UTC")) if isinstance(since, str) else since
    except ValueError:
        raise RehearError(
            f"--since is a date or a time, as in 2026-03-01 or 2026-03-01T09:30, not {since!r}."
        ) from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


class _Urn:
    """Gives each decision a random ticket and keeps the highest. Each earlier sample that it came after adds one.

    Drawn evenly from all that was ever logged, a sample would hold fewer recent decisions every week.
    """

    def __init__(self, size: int, sampled_up_to: Sequence[float], taken: Collection[str]) -> None:
        self.offered, self.latest = 0, 0.0
        self._size, self._sampled_up_to, self._taken = size, sorted(sampled_up_to), taken
        self._random = random.Random().random  # The application may have seeded the module's own.
        self._tickets: list[tuple[float, str]] = []
        self._held: dict[str, Decision] = {}

    def offer(self, decision: Decision) -> None:
        if decision.id in self._taken or decision.id in self._held:
            return
        self.offered, self.latest = self.offered + 1, decision.time
        ticket = (self._random() + bisect_left(self._sampled_up_to, decision.time), decision.id)
        self._held[decision.id] = decision
        if len(self._tickets) < self._size:
            heapq.heappush(self._tickets, ticket)
        else:
            del self._held[heapq.heappushpop(self._tickets, ticket)[1]]

    def drawn(self) -> dict[str, Decision]:
        return self._held


def _writer_for(out: Path) -> Callable[[Path, Deployment, Sequence[Logged]], None]:
    if write := {".csv": _write_sheet, ".jsonl": _write_lines, "": _write_run}.get(out.suffix.lower()):
        return write
    raise RehearError(f"--out is a .csv or .jsonl file, or a folder with no dot in its name, not {out.name}.")


def shared_inputs(deployment: Deployment) -> dict[str, Any]:
    return (deployment.policy.selected_on and deployment.policy.selected_on.shared_inputs) or {}


def own_input(logged: Logged) -> dict[str, Any]:
    shared = shared_inputs(logged.deployment)
    return {name: value for name, value in logged.checkpoint.case.input.items() if name not in shared}


def _write_sheet(out: Path, deployment: Deployment, drawn: Sequence[Logged]) -> None:
    inputs = list(map(own_input, drawn))
    fields, paths = _keys(inputs), _keys(each.decision.labels for each in drawn)
    header = ["id", "time", *(f"input.{name}" for name in fields), *(f"decided.{path}" for path in paths), "correct"]
    with output_file(out) as file:
        file.write("\ufeff")  # Without it, Excel reads UTF-8 in a legacy code page.
        writer = csv.writer(file)
        writer.writerow(map(for_spreadsheet, header + [EXPECTED + path for path in paths]))
        for (decision, *_), given in zip(drawn, inputs, strict=True):
            decided = ("null" if (value := decision.labels.get(path, "")) is None else value for path in paths)
            cells = [decision.id, timestamp(decision.time), *map(given.get, fields), *decided]
            writer.writerow([*map(for_spreadsheet, cells), *[""] * (1 + len(paths))])


def _keys(values: Iterable[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for each in values for key in each))


def _write_lines(out: Path, deployment: Deployment, drawn: Sequence[Logged]) -> None:
    with output_file(out) as file:
        for each in drawn:
            known = {"id": each.decision.id, "time": timestamp(each.decision.time), "input": own_input(each)}
            file.write(
                dumps(known | {"decided": each.decision.labels, "correct": None, "expected": {}}).decode() + "\n"
            )


def _write_run(out: Path, deployment: Deployment, drawn: Sequence[Logged]) -> None:
    """An ordinary run without labels, whose cases have the ids of the decisions."""
    if not all(each.deployment.has_text for each in drawn):
        raise RehearError("The log leaves out the text, so there is nothing to review. Draw ids into a .csv file.")
    fingerprinter, key, run_id, started = Fingerprinter(), certified_key(deployment), str(uuid.uuid4()), now()
    for _, _, checkpoint, row in drawn:
        row.input_hash = fingerprinter.add(checkpoint.case)
        row.score(row.result, key.mark(row.result, {}))
    fingerprints = fingerprinter.result()
    first = datetime.fromtimestamp(drawn[0].decision.time, UTC).isoformat(timespec="milliseconds")
    info = RunInfo(
        **{
            name: getattr(deployment, name)
            for name in Deployment.__struct_fields__
            if name in RunInfo.__struct_fields__
        },
        run_id=run_id,
        created_at=started,
        evaluated_at=first.replace("+00:00", "Z"),
        mode=deployment.source_mode,
        dataset_fingerprint=fingerprints.dataset,
        input_fingerprint=fingerprints.input,
        answer_key_fingerprint=fingerprints.answer_key,
        split="development",
        cases=len(drawn),
        provenance=ProvenanceCount.each({UNSPECIFIED: len(drawn)}),
        requested_model=deployment.model_settings.name,
        target_accuracy=DEFAULT_TARGET_ACCURACY,
        recording=RecordedUnder(run_id, started, deployment.recipe_fingerprint, deployment.policy.min_confidence),
        shared_inputs=shared_inputs(deployment),
        labelled=False,
    )
    info.policy = info.policy.unfrozen
    if key.matchers and not any(matcher.outside for matcher in key.matchers.values()):
        info.scorer = key.spec()
    with Writer(out, Redactor(environment())) as writer:
        writer.begin(info)
        with writer.in_bulk() as archive:
            archive([each.checkpoint for each in drawn], rows := [each.row for each in drawn])
        report = build_report(info, rows)
        writer.seal(info, report, frozen_policy(info, report))
    JudgementLog(out, run_id).path.touch(0o600)  # So that labels which are lost differ from none yet.
