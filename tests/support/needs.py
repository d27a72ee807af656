import os

import pytest


def required(found, what):
    """Skip a test whose tool is absent, except in CI, which installs them all."""
    if not found:
        (pytest.fail if os.environ.get("REHEAR_FULL_SUITE") else pytest.skip)(f"needs {what}")
    return found
