"""The examples of the docs, as they are printed."""

import re
import shlex

from support.files import REPOSITORY

DOCS = REPOSITORY / "docs"


def blocks(page, language):
    return re.findall(f"(?ms)^```{language}\n(.*?)^```$", (DOCS / page).read_text(encoding="utf-8"))


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("rehear ")]
