"""Where each of several models' archives goes."""

import re
from collections.abc import Iterable
from pathlib import Path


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
