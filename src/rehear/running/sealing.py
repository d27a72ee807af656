"""The end of any run: build its report from its rows, freeze its policy and seal its folder."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rehear.archive.files import Log
from rehear.archive.records import RunInfo
from rehear.archive.writer import Writer
from rehear.policy import Policy, SelectedOn
from rehear.reports.build import build_report
from rehear.reports.report import Report
from rehear.reports.thresholds import Search


def temporary_folder() -> tuple[Path, tempfile.TemporaryDirectory[str]]:
    """A place for an archive that nobody asked to keep, and the object whose lifetime it shares."""
    holder = tempfile.TemporaryDirectory(prefix="rehear-", ignore_cleanup_errors=True)
    return Path(holder.name) / "run", holder


def seal(writer: Writer, info: RunInfo, search: Search | None = None) -> None:
    with ThreadPoolExecutor(1) as beside:  # Compression needs no GIL.
        compressing = beside.map(Log.compress, (writer.checkpoint_log, writer.row_log))
        report = build_report(info, writer.rows(skim=True), search)
        list(compressing)
    info.evaluated_at = report.evidence.evaluated_at
    writer.seal(info, report, frozen_policy(info, report))


def frozen_policy(info: RunInfo, report: Report) -> Policy:
    if info.split != "development":
        return info.policy
    threshold = info.policy.min_confidence
    certified = threshold is not None and threshold == report.suggested_min_confidence
    return info.policy.frozen_on(
        SelectedOn(
            run_id=info.run_id,
            source_mode=info.source_mode,
            dataset_fingerprint=info.dataset_fingerprint,
            input_fingerprint=info.input_fingerprint,
            recipe=info.recipe,
            recipe_fingerprint=info.recipe_fingerprint,
            model=info.requested_model,
            model_settings=info.model_settings,
            returned_models=report.models,
            certified_accuracy=info.target_accuracy if certified else None,
        )
    )
