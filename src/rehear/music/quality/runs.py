"""Asking models, or checking saved outputs in their place. Each gets one ordinary evaluation and one archive."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import UNSET

from rehear import Model, Origin, RehearError, Response, Usage, evaluate
from rehear.music.profile import MAX_ROWS
from rehear.music.quality.capture import CapturedRun, Imported, read_captures
from rehear.music.quality.musicbrainz import MusicBrainz
from rehear.music.quality.recipe import recipe_for
from rehear.music.quality.report import QualityReport, quality_report
from rehear.music.quality.suite import PromptSuite
from rehear.toolkit import Series, as_completion, check_output, digest, pretty, refuse_existing, replacing

REPORT = "report.json"
_MOST_REQUESTS_PER_CASE = 2 * MAX_ROWS + 1


def run_models(
    suite: PromptSuite,
    models: Sequence[Model | str],
    out: Path,
    *,
    musicbrainz: MusicBrainz | None = None,
    **options: Any,
) -> list[QualityReport]:
    """Writes an archive for each model, and their report. Takes `evaluate`'s options, with one `budget` for all."""
    if not (chosen := [Model(model) if isinstance(model, str) else model for model in models]):
        raise RehearError("recs run needs a --model, such as openai:NAME or anthropic:NAME.")
    _check_replaceable(out / REPORT)
    if not options.get("resume"):
        refuse_existing(out, resumable=True)
    series = Series(out, cases=list(map(suite.case, suite.fixtures)), **options)
    for model, name in zip(chosen, Series.names_for(model.name for model in chosen), strict=True):
        if model.resolved().provider.protocol not in ("openai", "anthropic") or model.vendor == "capture":
            raise RehearError(f"{model.name} is not a chat model. Use openai:NAME or anthropic:NAME.")
        series.add(name, recipe=recipe_for(suite, musicbrainz), model=model)
    reports = [
        quality_report(
            suite,
            run,
            list(suite.fixtures),
            provider=model.vendor,
            model=model.wire_name,
            captured_at=run.info.evaluated_at,
            capture_fixture_hash=suite.fixture_hash,
            capture_prompt_hash=suite.prompt_hash,
            provenance="matched",
            archive=str(out / name),
        )
        for model, (name, run) in zip(chosen, series, strict=True)
    ]
    _write(out / REPORT, reports)
    return reports


def replay_capture(
    suite: PromptSuite,
    path: str | os.PathLike[str],
    report: Path | None = None,
    *,
    out: Path | None = None,
    musicbrainz: MusicBrainz | None = None,
) -> list[QualityReport]:
    """A report on a capture, or on each provider and repeat of a Promptfoo export. `out` keeps their archives."""
    if report:
        _check_replaceable(report)
        if out and report.resolve().is_relative_to(out.resolve()):
            raise RehearError(f"The report cannot go inside the archive {out}, which is sealed.")
    captures = read_captures(Path(path))
    for imported in captures:
        imported.check_ids(suite)
    if out:
        refuse_existing(out)
    names = [imported.name for imported in captures]
    folders = [out / name for name in Series.names_for(names)] if out and len(names) > 1 else [out] * len(names)
    reports = [_replay(suite, each, folder, musicbrainz) for each, folder in zip(captures, folders, strict=True)]
    if report:
        _write(report, reports)
    return reports


def _replay(suite: PromptSuite, imported: Imported, out: Path | None, musicbrainz: MusicBrainz | None) -> QualityReport:
    capture = imported.capture
    origin = Origin(f"capture:{digest(capture)[:12]}", capture.captured_at)
    captured = {run.case_id: run for run in capture.runs}
    run = None
    if captured:
        run = evaluate(
            recipe_for(suite, musicbrainz),
            map(suite.case, captured),
            model=f"capture:{imported.name}",
            source=lambda request: _response(captured[request.case_id], capture.model, origin),
            out=out,
            max_cases=len(captured),
            max_requests=len(captured) * _MOST_REQUESTS_PER_CASE,
        )
    return quality_report(
        suite,
        run,
        list(captured),
        provider=capture.provider,
        model=capture.model,
        captured_at=capture.captured_at,
        capture_fixture_hash=capture.fixture_hash or None,
        capture_prompt_hash=capture.prompt_hash or None,
        provenance=imported.provenance(suite),
        changed_prompts=imported.changed_prompts(suite),
        archive=str(out) if run and out else None,
    )


def _response(run: CapturedRun, model: str, origin: Origin) -> Response:
    counts = (run.usage.input_tokens, run.usage.output_tokens) if run.usage else (UNSET, UNSET)
    input_tokens, output_tokens = (None if count is UNSET else count for count in counts)
    body, usage = as_completion(run.output, run.finish_reason or None), Usage(model, input_tokens, output_tokens)
    return Response(body, run.error or None, run.elapsed_ms or 0.0, origin, usage)


def document(reports: Sequence[QualityReport]) -> Any:
    """One report as it is, and several under `reports`."""
    return reports[0] if len(reports) == 1 else {"schemaVersion": 1, "reports": reports}


def _check_replaceable(path: Path) -> None:
    """A report may take the place of an earlier report, and of nothing else."""
    if path.exists() and not (path.is_file() and (not (data := path.read_bytes()) or b'"missingCases":' in data)):
        raise RehearError(f"{path} exists and is not an earlier report. Choose another name for the report.")
    if not path.exists():
        check_output(path)
    if not (nearest := next(folder for folder in path.absolute().parents if folder.exists())).is_dir():
        raise RehearError(f"Cannot write the report {path}: {nearest} is not a folder.")


def _write(path: Path, reports: Sequence[QualityReport]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path.resolve(), public=True) as file:
        file.write(pretty(document(reports)))
