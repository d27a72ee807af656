"""Writing, reading and watching a test's files."""

import json
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def write_json(name, document):
    return write(name, json.dumps(document))


def edit(name, old, new):
    text = Path(name).read_text(encoding="utf-8")
    assert old in text
    write(name, text.replace(old, new))


def read_json(path):
    return json.loads(Path(path).read_bytes())


def snapshot(folder="."):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}
