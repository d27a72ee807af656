"""Checking saved outputs: the ordinary engine, with a capture in the model's place."""

import os
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET

import rehear
from rehear.archive.writer import refuse_existing
from rehear.jsonio import digest, dumps, loads, read_file
from rehear.models.exchange import Origin, Response, Usage
from rehear.models.openai import as_completion
from rehear.music.quality.build import quality_report
from rehear.music.quality.capture import Capture, CapturedRun, Imported
from rehear.music.quality.musicbrainz import MusicBrainz
from rehear.music.quality.outputs import archive_folders
from rehear.music.quality.promptfoo_export import captures_in, is_export
from rehear.music.quality.recipe import recipe_for
from rehear.music.quality.report import QualityReport, Source
from rehear.music.quality.suite import Suite

MAX_FILE_BYTES = 256 * 2**20
_MOST_LOOKUPS_PER_CASE = 50


def replay_capture(
    suite: Suite, path: str | os.PathLike[str], *, out: Path | None = None, musicbrainz: MusicBrainz | None = None
) -> list[QualityReport]:
    """A report on a capture, or on each provider and repeat of a Promptfoo export. `out` keeps their archives."""
    captures = _read(Path(path))
    for imported in captures:
        imported.check_ids(suite)
    if out is None:
        return [_replay(suite, imported, None, musicbrainz) for imported in captures]
    refuse_existing(out)
    folders = [out] if len(captures) == 1 else archive_folders(out, [_name(one.capture) for one in captures])
    return [_replay(suite, imported, folder, musicbrainz) for imported, folder in zip(captures, folders, strict=True)]


def _read(path: Path) -> list[Imported]:
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise rehear.RehearError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB.")
    document = read_file(path, Any, "capture")
    try:
        return captures_in(document) if is_export(document) else [Imported(loads(dumps(document), Capture))]
    except msgspec.DecodeError as error:
        what = "Promptfoo export" if is_export(document) else "capture"
        raise rehear.RehearError(f"{path} is not a valid {what}: {error}.") from None


def _name(capture: Capture) -> str:
    return f"{capture.provider}/{capture.model}"


def _replay(suite: Suite, imported: Imported, out: Path | None, musicbrainz: MusicBrainz | None) -> QualityReport:
    capture = imported.capture
    origin = Origin(f"capture:{digest(capture)[:12]}", capture.captured_at)
    captured = {run.case_id: run for run in capture.runs}
    run = None
    if captured:
        run = rehear.evaluate(
            recipe_for(suite, musicbrainz),
            map(suite.case, captured),
            model=f"capture:{_name(capture)}",
            source=lambda request: _response(captured[request.case_id], capture.model, origin),
            out=out,
            max_cases=len(captured),
            max_requests=len(captured) * _MOST_LOOKUPS_PER_CASE,
        )
    source = Source(
        provider=capture.provider,
        model=capture.model,
        captured_at=capture.captured_at,
        capture_fixture_hash=capture.fixture_hash or None,
        capture_prompt_hash=capture.prompt_hash or None,
        provenance=imported.provenance(suite),
        changed_prompts=imported.changed_prompts(suite),
        archive=str(out) if run and out else None,
    )
    return quality_report(suite, source, run, list(captured))


def _response(run: CapturedRun, model: str, origin: Origin) -> Response:
    counts = (run.usage.input_tokens, run.usage.output_tokens) if run.usage else (UNSET, UNSET)
    input_tokens, output_tokens = (None if count is UNSET else count for count in counts)
    body, usage = as_completion(run.output, run.finish_reason or None), Usage(model, input_tokens, output_tokens)
    return Response(body, run.error or None, run.elapsed_ms or 0.0, origin, usage)
