"""Asking several models: one ordinary evaluation, and one archive, for each."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import rehear
from rehear.archive.writer import refuse_existing
from rehear.music.quality.build import quality_report
from rehear.music.quality.musicbrainz import MusicBrainz
from rehear.music.quality.outputs import archive_folders
from rehear.music.quality.recipe import recipe_for
from rehear.music.quality.report import QualityReport, Source
from rehear.music.quality.suite import Suite
from rehear.running.series import Series


def run_models(
    suite: Suite,
    models: Sequence[rehear.Model | str],
    out: Path,
    *,
    musicbrainz: MusicBrainz | None = None,
    **options: Any,
) -> list[QualityReport]:
    """Takes the options of `rehear.evaluate`. A `budget` is for all the models together."""
    chosen = [rehear.Model(model) if isinstance(model, str) else model for model in models]
    cases = list(map(suite.case, suite.fixtures))
    if not options.get("resume"):
        refuse_existing(out, resumable=True)
    series = Series(out, cases=cases, **options)
    for model, folder in zip(chosen, archive_folders(out, [model.name for model in chosen]), strict=True):
        if model.resolved().provider.protocol not in ("openai", "anthropic") or model.vendor == "capture":
            raise rehear.RehearError(f"{model.name} is not a chat model. Use openai:NAME or anthropic:NAME.")
        series.add(folder.name, recipe=recipe_for(suite, musicbrainz), model=model)
    reports = []
    for model, (name, run) in zip(chosen, series, strict=True):
        source = Source(
            provider=model.vendor,
            model=model.wire_name,
            captured_at=run.info.evaluated_at,
            capture_fixture_hash=suite.fixture_hash,
            capture_prompt_hash=suite.prompt_hash,
            provenance="matched",
            archive=str(out / name),
        )
        reports.append(quality_report(suite, source, run, list(suite.fixtures)))
    return reports
