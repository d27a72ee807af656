"""Where the report and each model's archive go."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rehear.archive.files import replacing
from rehear.archive.outputs import check_output
from rehear.errors import RehearError
from rehear.jsonio import pretty
from rehear.music.quality.report import QualityReport


def archive_folders(out: Path, models: Iterable[str]) -> list[Path]:
    """A folder under `out` named after each model, and numbered where two names would be the same."""
    folders: list[Path] = []
    for model in models:
        name = re.sub(r"[^a-z0-9.]+", "-", model.lower())[:80].strip("-.") or "model"
        folder, number = out / name, 1
        while folder in folders:
            number += 1
            folder = out / f"{name}-{number}"
        folders.append(folder)
    return folders


def document(reports: Sequence[QualityReport]) -> Any:
    """One report as it is, and several under `reports`."""
    return reports[0] if len(reports) == 1 else {"schemaVersion": 1, "reports": reports}


def check_replaceable(path: Path) -> None:
    """A report may take the place of an earlier report, and of nothing else."""
    if path.exists() and not (path.is_file() and (not (data := path.read_bytes()) or b'"missingCases":' in data)):
        raise RehearError(f"{path} exists and is not an earlier report. Choose another name for the report.")
    if not path.exists():
        check_output(path)
    if not (nearest := next(folder for folder in path.absolute().parents if folder.exists())).is_dir():
        raise RehearError(f"Cannot write the report {path}: {nearest} is not a folder.")


def write_reports(path: Path, reports: Sequence[QualityReport]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path.resolve(), public=True) as file:
        file.write(pretty(document(reports)))
