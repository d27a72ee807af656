import re
import subprocess
import sys

import pytest
from support.docs import DOCS, blocks

import rehear
from rehear import toolkit


def test_the_page_lists_exactly_the_names_that_exist():
    first_cells = re.findall(r"(?m)^\| (`.*?) \|", (DOCS / "toolkit.md").read_text(encoding="utf-8"))
    assert sorted(re.findall(r"`(\w+)", " ".join(first_cells))) == toolkit.__all__
    assert [getattr(toolkit, name).__name__ for name in toolkit.__all__] == toolkit.__all__
    assert [name for name in toolkit.__all__ if hasattr(rehear, name)] == []
    with pytest.raises(AttributeError, match=r"'rehear\.toolkit' has no attribute 'evaluate'"):
        toolkit.evaluate  # noqa: B018


def test_the_example_runs_and_loads_nothing_heavy():
    program = blocks("toolkit.md", "python")[0] + "import sys; print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, encoding="utf-8", check=True)
    assert done.stdout == "1 book\n  Le Guin  The Dispossessed\n"
    assert not {"numpy", "pyreqwest", "rehear.running", "rehear.models"}.intersection(done.stderr.split())
