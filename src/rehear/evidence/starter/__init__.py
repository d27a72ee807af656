"""The files of a new project."""

from collections import Counter
from collections.abc import Iterable, Iterator
from importlib.resources import files
from pathlib import Path

import msgspec

from rehear.archive.files import add_line
from rehear.archive.looks import DEFAULT_NAME
from rehear.cases.case import Case
from rehear.errors import RehearError
from rehear.evidence.config import read_config
from rehear.evidence.starter.triage import QUEUES
from rehear.jsonio import dumps

WORKFLOW = ".github/workflows/rehear.yml"

_FAILING_STEP = f"""echo "Edit {WORKFLOW} - replace this line with pip install 'rehear @ git+URL@COMMIT'" >&2; exit 1"""
_TEMPLATES = {
    "rehear.toml": "rehear.toml",
    "evals/triage/triage.py": "triage.py",
    "evals/triage/dataset.json": "dataset.json",
    WORKFLOW: "workflow.yml",
}
_GIT_LINES = {".gitignore": (".env", ".rehear/"), ".gitattributes": (f"{DEFAULT_NAME} merge=union",)}
_DEVELOPMENT_CASES_PER_QUEUE = 25


def start_project(folder: Path, tickets: Iterable[Case], install: str | None) -> list[Path]:
    """Write a project whose cases are drawn from `route` cases. Git's own files are added to, and none is replaced.

    Without a command to `install` rehear, the workflow fails at that step and says what to put there.
    """
    if read_config(folder) is not None:
        raise RehearError(f"{folder.resolve()} already has a rehear configuration.")
    contents = {folder / name: files(__name__).joinpath(source).read_bytes() for name, source in _TEMPLATES.items()}
    contents[folder / WORKFLOW] = contents[folder / WORKFLOW].replace(b"INSTALL", (install or _FAILING_STEP).encode())
    contents[folder / "evals/triage/cases.jsonl"] = b"".join(dumps(case) + b"\n" for case in _cases(tickets))
    for file in contents:
        obstacles = [file] * (file.exists() or file.is_symlink()) + [path for path in file.parents if path.is_file()]
        if obstacles:
            raise RehearError(f"{obstacles[0]} already exists, so nothing was written. Move it, or name a new folder.")
    for file, content in contents.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    return [*contents, *(folder / name for name, lines in _GIT_LINES.items() if _add_lines(folder / name, lines))]


def _cases(tickets: Iterable[Case]) -> Iterator[Case]:
    taken = Counter[str]()
    for case in tickets:
        queue = case.expected["suggestedRoute"]
        taken[queue] += case.split == "development"
        if queue in QUEUES and (case.split == "held-out" or taken[queue] <= _DEVELOPMENT_CASES_PER_QUEUE):
            given = {"text": case.input["request"]}
            yield msgspec.structs.replace(case, input=given, expected={"suggested_queue": queue})


def _add_lines(file: Path, lines: Iterable[str]) -> bool:
    present = file.read_bytes() if file.exists() else b""
    missing = [line.encode() for line in lines if line.encode() not in present.splitlines()]
    for line in missing:
        add_line(file, line, public=True)
    return bool(missing)
