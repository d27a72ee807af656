"""Where the user's project is."""

from pathlib import Path

_MARKERS = ("rehear.toml", "pyproject.toml", ".git")


def project_root() -> Path:
    """The nearest folder, from the working directory up, that looks like a project; else the working directory."""
    here = Path.cwd().resolve()
    for folder in (here, *here.parents):
        if any((folder / marker).exists() for marker in _MARKERS):
            return folder
    return here


def runs_folder() -> Path:
    """Where live runs go that were given no folder."""
    return project_root() / ".rehear" / "runs"


def suite_folder() -> Path:
    """Where a suite goes that was given no folder. It is always the same, so that a later command can go on from it."""
    return project_root() / ".rehear" / "suite"


class Process:
    is_rehears = False
    """There is no host, so every thread is rehear's or the evaluated code's."""
