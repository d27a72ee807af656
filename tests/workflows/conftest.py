import shutil

import pytest
from support.files import REPOSITORY

EXAMPLE = REPOSITORY / "examples" / "support_routing"


@pytest.fixture
def example(project):
    """The support-routing example, copied into the test's project as a user would copy it."""
    shutil.copytree(
        EXAMPLE, project, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__", ".rehear", "runs")
    )
    return project
