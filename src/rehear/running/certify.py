"""Logged predictions as an ordinary run: the one that `evaluate` makes of a function which gives those answers."""

import math
import uuid
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rehear.archive.jev import jev_file
from rehear.archive.outputs import check_output, output_file
from rehear.archive.records import Checkpoint, LogFindings, ProvenanceCount, RecordedUnder, Row, RunInfo, now
from rehear.archive.writer import Writer, refuse_existing, temporary_folder
from rehear.cases.case import NO_RATIONALE, UNSPECIFIED, Case
from rehear.cases.fingerprints import Fingerprinter, Fingerprints
from rehear.cases.predictions import Batch, LogColumns, Predictions
from rehear.cases.source import CaseSource, path_of
from rehear.credentials import Redactor, environment
from rehear.errors import RehearError
from rehear.models.exchange import Exchange, Usage
from rehear.models.model import Model
from rehear.policy import DEFAULT_TARGET_ACCURACY, LOG_ALONE, Policy, check_target
from rehear.recipes.gating import gated
from rehear.recipes.identity import Identity
from rehear.recipes.loading import RecipeSource, load_subject, locate
from rehear.reports import thresholds
from rehear.reports.build import build_report
from rehear.reports.columns import CaseArrays
from rehear.reports.converting import convert
from rehear.reports.run import Run
from rehear.running.engine import frozen_policy
from rehear.running.settings import PathLike, taking
from rehear.scoring.stored import spec_of
from rehear.stats.grid import outcome_of
from rehear.version import VERSION

_OUTCOMES = {correct: (int(outcome_of(True, correct)), int(outcome_of(False, correct))) for correct in (False, True)}


@dataclass(frozen=True)
class CertifySettings(LogColumns):
    _: KW_ONLY
    label: str = ""
    """The column of right answers. With no column named, `log` is an archive of jev-recipes."""
    prediction: str = ""
    confidence: str = ""
    """From 0 to 1: how sure the model was of its own prediction."""
    out: PathLike | None = None
    """A new folder for the run. Without it, the run is temporary."""
    html: PathLike | None = None
    """A file to write the run's page to."""
    target_accuracy: float = DEFAULT_TARGET_ACCURACY
    application: RecipeSource | None = None
    """The function, URL or command that made the predictions. It is not called: the policy is tied to its code."""

    def __post_init__(self) -> None:
        check_target(self.target_accuracy)
        missing = [name for name in ("label", "prediction", "confidence") if getattr(self, name) == ""]
        if missing and not self.archive:
            raise RehearError(
                f"Name the log's column for {', '.join(missing)}. For an archive of jev-recipes, name no column. "
                "A rehear run is certified by `rehear replay RUN --target-accuracy 0.95`."
            )
        if self.application is not None and self.probability_of is not None:
            raise RehearError(
                "--application must itself return the confidence that the log holds, so it cannot go with "
                "--probability-of. Have it return, and log, the probability of the class that it predicts."
            )

    @property
    def archive(self) -> Path | None:
        """The path, if it may be that of an archive of jev-recipes and nothing says that it is a log."""
        of_log = self.label, self.prediction, self.confidence, self.family, self.id, self.text, self.application
        if any(of_log) or self.probability_of is not None or not (path := path_of(self.log)):
            return None
        return Path(path) if jev_file(Path(path)) or not Path(path).exists() else None


@taking(CertifySettings)
def certify(settings: CertifySettings) -> Run:
    """Make a run of logged predictions, with its policy frozen at the threshold that is certified on them.

    If none is, `run.report.suggested_min_confidence` is None and `run.report.certification` says why.
    It also takes an archive of jev-recipes, whose rows stay as they were decided.
    """
    if settings.out is not None:
        refuse_existing(Path(settings.out))
    if settings.html is not None:
        _check_page(settings.html, settings.out)
    if archive := settings.archive:
        run = convert(archive, out=Path(settings.out) if settings.out else None, target=settings.target_accuracy)
    else:
        run = _run_of_log(settings)
    if settings.html is not None:
        _write_page(run, settings.html)
    return run


def _run_of_log(settings: CertifySettings) -> Run:
    redactor = Redactor(environment())
    application = settings.application and _Application.load(settings.application, settings.log, redactor)
    with Predictions(settings, redactor) as log:
        fingerprints, hashes, search = _measure(log, settings.target_accuracy)
        info = _describe(log, application or _Application.unknown(log), fingerprints, search, settings)
        path, holder = temporary_folder() if settings.out is None else (Path(settings.out), None)
        with Writer(path, redactor) as writer:
            try:
                writer.begin(info)
                report = build_report(info, _written(log, hashes, info.min_confidence or 0, writer), search)
                writer.seal(info, report, frozen_policy(info, report))
            except BaseException:
                writer.discard()
                raise
    return Run(writer.path, recipe=gated, holder=holder)


def _check_page(path: PathLike, out: PathLike | None) -> None:
    from rehear.reports.html.page import OPENING  # The renderer is slow to load.

    place = check_output(path, OPENING)
    if out is not None and place.is_relative_to(Path(out).resolve()):
        raise RehearError(f"{path} would be inside the run, which is never changed. Name a place outside it.")


def _write_page(run: Run, path: PathLike) -> None:
    from rehear.reports.html.page import OPENING
    from rehear.reports.html.report import report_html

    with output_file(path, OPENING) as file:
        file.write(report_html(run))


class _Application(NamedTuple):
    name: str
    identity: Identity

    @classmethod
    def load(cls, source: RecipeSource, log: CaseSource, redactor: Redactor) -> "_Application":
        subject = load_subject(source)
        if subject.black_box is None:
            raise RehearError("--application takes a plain function, a URL or a command. A recipe is evaluated.")
        subject.share_secrets(redactor)
        subject.code.leave_out([path_of(log)])
        subject.code.begin()
        return cls(subject.black_box.name, subject.code.identity())

    @classmethod
    def unknown(cls, log: Predictions) -> "_Application":
        path = path_of(log.file)
        return cls(LOG_ALONE + (Path(path).name if path else type(log.file.path).__name__), Identity())


def _measure(log: Predictions, target: float) -> tuple[Fingerprints, list[str], thresholds.Search]:
    """The threshold comes first, since each row holds its outcome under the run's policy."""
    fingerprinter, columns, hashes = Fingerprinter(), CaseArrays(), []
    for batch in log:
        cases = _cases(batch, log)
        input_hashes = list(map(fingerprinter.add, cases))
        for case, input_hash, outcomes in zip(cases, input_hashes, _outcomes(batch), strict=True):
            columns.add_outcomes(case.id, case.family, input_hash, outcomes)
        hashes.append(" ".join(input_hashes))  # As strings of their own, they would take four times the memory.
    return fingerprinter.result(), hashes, thresholds.search_one_threshold(columns, target)


def _cases(batch: Batch, log: Predictions) -> list[Case]:
    """Copies of an input count as one family, so each input holds something that is its row's alone."""
    rationale, provenance = log.file.rationale or NO_RATIONALE, log.file.provenance or UNSPECIFIED
    cases = []
    for position, label, _, _, family, own_id, text in zip(*batch, strict=True):
        # Not the id itself, since inputs that differ only in letter case are copies.
        row = blake2b(own_id.encode("utf-8", "surrogatepass"), digest_size=8).hexdigest() if own_id else position
        cases.append(
            Case(
                id=own_id or f"row-{position}",
                family=family,
                input={"row": row} if text is None else {"text": text, "row": row},
                expected=_labelled(label),
                rationale=rationale,
                provenance=provenance,
            )
        )
    return cases


@lru_cache(4096, typed=True)
def _labelled(label: object) -> dict[str, object]:
    """One object for all the rows of a class. Those that a report keeps would otherwise scatter the heap."""
    return {"label": label}


def _outcomes(batch: Batch) -> list[tuple[tuple[float, int], ...]]:
    return [
        _gate(label == prediction, confidence)
        for label, prediction, confidence in zip(batch.labels, batch.predictions, batch.confidences, strict=True)
    ]


def _gate(correct: bool, confidence: float | None) -> tuple[tuple[float, int], ...]:
    ready, review = _OUTCOMES[correct]
    if confidence is None:
        return ((0.0, review),)
    return ((0.0, ready),) if confidence >= 1 else ((0.0, ready), (math.nextafter(confidence, 1), review))


def _written(log: Predictions, hashes: list[str], threshold: float, writer: Writer) -> Iterator[Row]:
    """Each row, as it is archived."""
    with writer.in_bulk() as archive:
        for batch, input_hashes in zip(log, hashes, strict=True):
            checkpoints, rows = _records(_cases(batch, log), input_hashes.split(), batch, threshold)
            archive(checkpoints, rows)
            yield from rows


def _records(
    cases: list[Case], input_hashes: list[str], batch: Batch, threshold: float
) -> tuple[list[Checkpoint], list[Row]]:
    checkpoints, rows, usage = [], [], Usage()
    # Quicker to copy than to make, with the many fields that no such row has.
    blank = Row(id="", input_hash="", expected={}, correct=False, ready=False, duration_ms=0.0, calls=[usage])
    columns = cases, input_hashes, batch.labels, batch.predictions, batch.confidences, _outcomes(batch)
    for case, input_hash, label, prediction, confidence, outcomes in zip(*columns, strict=True):
        answer = {"label": prediction, "confidence": confidence}
        checkpoints.append(Checkpoint(case, [Exchange(request=case.input, response=answer, usage=usage)], 0.0))
        row = replace(blank)
        row.id, row.family, row.input_hash, row.expected = case.id, case.family, input_hash, case.expected
        row.actual, row.confidence, row.outcomes = _labelled(prediction), confidence, outcomes
        row.correct, row.ready = label == prediction, confidence is not None and confidence >= threshold
        row.wrong = [] if row.correct else ["label"]
        row.result = {"label": prediction, "confidence": confidence, "status": row.status}
        rows.append(row)
    return checkpoints, rows


def _findings(log: Predictions, *, has_families: bool) -> LogFindings:
    found = LogFindings(unlabelled=log.rows)
    by_class = {each: array("d") for each in log.classes} if len(log.classes) == 2 else {}
    for batch in log:
        found.unlabelled -= len(batch.labels)
        found.without_prediction += batch.predictions.count(None)
        found.without_family += batch.families.count(None) if has_families else 0
        for prediction, confidence in zip(batch.predictions, batch.confidences, strict=True) if by_class else ():
            if confidence is not None:
                by_class[prediction].append(confidence)
    for negative, positive in zip(by_class, reversed(by_class), strict=True):
        if _is_probability_of_other(by_class[negative], by_class[positive]):
            found.probability_of = str(positive)
    return found


def _is_probability_of_other(own: Sequence[float], other: Sequence[float]) -> bool:
    """Whether one of two classes is mostly predicted below one half, and below nearly every prediction of the other."""
    if len(own) < 3 or np.median(own) >= 0.5:
        return False
    return not other or bool(np.quantile(own, 0.95) <= np.quantile(other, 0.05))


def _describe(
    log: Predictions,
    application: _Application,
    fingerprints: Fingerprints,
    search: thresholds.Search,
    settings: CertifySettings,
) -> RunInfo:
    run_id, started, findings = str(uuid.uuid4()), now(), _findings(log, has_families=bool(settings.family))
    cases, policy = log.rows - findings.unlabelled, search.certified or Policy()
    return RunInfo(
        run_id=run_id,
        created_at=started,
        evaluated_at=started,
        mode="live",
        source_mode="live",
        package_version=VERSION,
        recipe=gated.name,
        recipe_location=locate(gated),
        recipe_fingerprint=gated.fingerprint,
        dataset_fingerprint=fingerprints.dataset,
        input_fingerprint=fingerprints.input,
        answer_key_fingerprint=fingerprints.answer_key,
        split="development",
        cases=cases,
        provenance=ProvenanceCount.each({log.file.provenance or UNSPECIFIED: cases}),
        requested_model=application.name,
        model_settings=Model(application.name),
        endpoint="log",
        policy=policy,
        default_min_confidence=gated.min_confidence,
        target_accuracy=settings.target_accuracy,
        recording=RecordedUnder(run_id, started, gated.fingerprint, policy.min_confidence),
        scorer=spec_of(gated.scorer),
        identity=application.identity,
        log=findings,
    )
