"""The files of a new project."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from rehear.archive.files import add_line
from rehear.archive.looks import DEFAULT_NAME
from rehear.cases.case import Case
from rehear.catalog.demo import demo_cases
from rehear.errors import RehearError
from rehear.evidence.config import read_config
from rehear.jsonio import Record, dumps, loads
from rehear.running.settings import PathLike
from rehear.starting.template.triage import QUEUES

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
# Nothing that a shell, YAML or GitHub would expand, and no query, which may be a credential.
_PLAIN_REMOTE = re.compile(r"(\w+\+)?(https?|ssh)://[\w.:/@%+~#=&-]+", re.ASCII)


class NewProject(Record):
    files: list[str]
    install: str | None
    """The command by which CI installs rehear. Without one, the workflow fails at that step and says what to put."""


def init(folder: PathLike = ".") -> NewProject:
    """Write a recipe, its cases, the configuration and a CI workflow. Git's files are added to; none is replaced."""
    folder, install, template = Path(folder), _install_command(), Path(__file__).with_name("template")
    if read_config(folder) is not None:
        raise RehearError(f"{folder.resolve()} already has a rehear configuration.")
    contents = {folder / name: (template / source).read_bytes() for name, source in _TEMPLATES.items()}
    contents[folder / WORKFLOW] = contents[folder / WORKFLOW].replace(b"INSTALL", (install or _FAILING_STEP).encode())
    contents[folder / "evals/triage/cases.jsonl"] = b"".join(dumps(case) + b"\n" for case in _cases())
    for file in contents:
        if obstacle := file if file.exists() or file.is_symlink() else next(filter(Path.is_file, file.parents), None):
            raise RehearError(f"{obstacle} already exists, so nothing was written. Move it, or name a new folder.")
    for file, content in contents.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    added_to = [folder / name for name, lines in _GIT_LINES.items() if _add_lines(folder / name, lines)]
    return NewProject([str(file) for file in (*contents, *added_to)], install)


def _cases() -> Iterator[Case]:
    taken = Counter[str]()
    for case in demo_cases():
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


def _install_command() -> str | None:
    """From the source that the installer recorded (PEP 610). None if another machine could not fetch that.

    rehear is on no package index, where its name could be a stranger's.
    """
    try:
        recorded = distribution("rehear").read_text("direct_url.json")
    except PackageNotFoundError:
        return None
    if recorded is None:
        return None
    origin = loads(recorded.encode())
    parts = urlsplit(origin["url"])
    user = "git@" if parts.netloc.startswith("git@") else ""  # The one user name that is no secret.
    url = parts._replace(netloc=user + parts.netloc.rpartition("@")[2]).geturl()
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if folder := origin.get("subdirectory"):
        url += f"#subdirectory={folder}"
    return f"pip install 'rehear @ {url}'" if _PLAIN_REMOTE.fullmatch(url) else None
