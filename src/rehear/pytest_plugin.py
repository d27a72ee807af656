"""Two fixtures that turn recorded responses into regression tests. Nothing of rehear loads until one is used."""

import os
from collections.abc import Callable
from contextlib import chdir
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from rehear.evidence.regression import Checked


@pytest.fixture
def rehear_check(pytestconfig: pytest.Config) -> "Callable[..., list[Checked]]":
    """`rehear_check("triage")` is `rehear check triage --offline`. With no name, it checks every dataset."""

    def check_baselines(*names: str) -> "list[Checked]":
        __tracebackhide__ = True
        from rehear.evidence.check import check
        from rehear.evidence.repository import Repository

        def checks() -> "list[Checked]":
            repository = Repository()
            if not names:
                repository.refuse_orphans()
            with chdir(repository.root):
                return list(check(repository.select(names), repository.store, offline=True))

        return _require_passed(checks, pytestconfig)

    return check_baselines


@pytest.fixture
def rehear_replay(pytestconfig: pytest.Config) -> "Callable[..., Checked]":
    """`rehear_replay(RUN)` fails if today's recipe does worse on a development run's responses than the run did.

    It also takes `recipe`, and the tolerances `accuracy`, `ready_accuracy`, `review_rate` and `failures`.
    """

    def replay_run(run: str | os.PathLike[str], recipe: Any = None, **tolerances: float) -> "Checked":
        __tracebackhide__ = True
        from rehear.evidence.check import check_recorded
        from rehear.evidence.config import Tolerance
        from rehear.reports.run import read_run

        def checks() -> "list[Checked]":
            baseline = read_run(run)
            return [check_recorded(baseline.info.recipe, baseline, recipe, Tolerance.of(tolerances))]

        return _require_passed(checks, pytestconfig)[0]

    return replay_run


def _require_passed(checks: "Callable[[], list[Checked]]", config: pytest.Config) -> "list[Checked]":
    __tracebackhide__ = True
    from rehear.credentials import Redactor, environment
    from rehear.errors import RehearError
    from rehear.evidence.check_reports import check_text
    from rehear.reports.text.layout import inert

    with chdir(config.rootpath):  # A test may be working in a folder of its own.
        try:
            results = checks()
            failed = [check_text(checked) for checked in results if not checked.passed]
        except RehearError as error:
            failed = [str(error)]
        if failed:
            pytest.fail(inert(Redactor(environment()).clear_secrets("\n\n".join(failed))), pytrace=False)
    return results
