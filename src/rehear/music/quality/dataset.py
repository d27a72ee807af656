"""Fixtures as a dataset of the project, which `rehear baseline` and `rehear check` take like any other."""

from collections.abc import Sequence
from pathlib import Path

from rehear.music.files import check_new, keep_out_of_git, write_new
from rehear.music.personal import check_id
from rehear.music.quality.prompt import COUNT
from rehear.music.quality.suite import PromptSuite, Rows, names_file
from rehear.toolkit import Project, dumps, pretty

_RECIPE = '''\
"""What `rehear baseline` and `rehear check` ask. The path of a prompt builder starts at the project's root."""

from pathlib import Path

from rehear.music.quality.recipe import recommender

recommend = recommender(
    Path(__file__).with_name("cases.jsonl"),
    prompt={prompt!r},
    examples={examples!r},
    rows={rows!r},
)
'''


def add_dataset(
    name: str,
    fixtures: Sequence[Path] = (),
    prompt: str | None = None,
    examples: Sequence[str] = (),
    rows: Rows = COUNT,
) -> list[Path]:
    """Write the dataset's files, and `rehear.toml` if the project has no configuration. None is replaced."""
    check_id(name)
    suite, project = PromptSuite(fixtures, prompt, examples, rows), Project()
    folder = project.root / project.config.datasets / name
    if prompt and names_file(prompt):
        prompt = project.shown(Path(prompt).resolve())
    files = {
        folder / "cases.jsonl": b"".join(dumps(suite.case(case_id)) + b"\n" for case_id in suite.fixtures),
        folder / "dataset.json": pretty({"recipe": f"{project.shown(folder / 'recipe.py')}:recommend"}),
        folder / "recipe.py": _RECIPE.format(prompt=prompt, examples=list(examples), rows=suite.rows).encode(),
    }
    if not project.is_configured:
        files[project.root / "rehear.toml"] = b'# model = "openai:NAME"\n'
    for path in files:
        check_new(path)
    for path, data in files.items():
        write_new(path, data)
    keep_out_of_git(project.root / ".rehear")  # A refused or interrupted baseline leaves its run there.
    return list(files)
