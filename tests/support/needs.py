import os

import pytest


def required(found, what):
    """Skip a test whose tool or data is absent, except in CI, where nothing may be skipped."""
    if not found:
        (pytest.fail if os.environ.get("REHEAR_FULL_SUITE") else pytest.skip)(f"needs {what}")
    return found
