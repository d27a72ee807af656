"""Two fixtures that turn recorded responses into regression tests. Nothing of rehear loads until one is used."""

import os
from collections.abc import Callable
from contextlib import chdir
from typing import TYPE_CHECKING, Any

import pytest

import rehear

if TYPE_CHECKING:
    from rehear.evidence.checking import DatasetCheck


@pytest.fixture
def rehear_check(pytestconfig: pytest.Config) -> "Callable[..., list[DatasetCheck]]":
    """`rehear_check("triage")` is `rehear check triage --offline`. With no name, it checks every dataset."""
    from rehear.project import project_root

    def checks(*names: str) -> "list[DatasetCheck]":
        with chdir(project_root()):
            found = rehear.check(*names, offline=True)
        if found.error:
            raise found.error
        return found.checks

    return lambda *names: _require_passed(lambda: checks(*names), pytestconfig)


@pytest.fixture
def rehear_replay(pytestconfig: pytest.Config) -> "Callable[..., DatasetCheck]":
    """`rehear_replay(RUN)` fails if today's recipe does worse on a development run's responses than the run did.

    It also takes `recipe`, and the tolerances `accuracy`, `ready_accuracy`, `review_rate` and `failures`.
    """
    from rehear.evidence.checking import check_recorded
    from rehear.evidence.config import Tolerance

    def check(run: str | os.PathLike[str], recipe: Any = None, **tolerances: float) -> "DatasetCheck":
        baseline = rehear.read_run(run)
        return check_recorded(baseline.info.recipe, baseline, recipe, Tolerance.of(tolerances))

    return lambda *given, **options: _require_passed(lambda: [check(*given, **options)], pytestconfig)[0]


def _require_passed(checks: "Callable[[], list[DatasetCheck]]", config: pytest.Config) -> "list[DatasetCheck]":
    from rehear.credentials import Redactor, environment
    from rehear.evidence.checking import check_text
    from rehear.reports.text.layout import inert

    with chdir(config.rootpath):  # A test may be working in a folder of its own.
        try:
            results = checks()
            failed = [check_text(checked) for checked in results if not checked.passed]
        except rehear.RehearError as error:
            failed = [str(error)]
        if failed:
            pytest.fail(inert(Redactor(environment()).clear_secrets("\n\n".join(failed))), pytrace=False)
    return results
