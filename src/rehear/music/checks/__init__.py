"""Listening, seed and playlist checks that can be aimed at any implementation."""

import asyncio
import logging
from functools import partial
from random import Random
from types import SimpleNamespace
from typing import Literal

from rehear import RehearError
from rehear.music.checks import listening, playlists, seeds
from rehear.music.checks.probe import CheckFailed, Probe, background_loop
from rehear.music.jobs import latest_generation
from rehear.music.listening import analyze, ranked_snapshot
from rehear.music.playlists import UNPACED, generate_playlist, resolve_artists
from rehear.music.seeds import find_similar, select_seeds
from rehear.toolkit import Record, describe, load_module, load_object

REFERENCE = SimpleNamespace(
    analyze=analyze,
    ranked_snapshot=ranked_snapshot,
    select_seeds=select_seeds,
    find_similar=find_similar,
    generate_playlist=partial(generate_playlist, pace=UNPACED),
    resolve_artists=partial(resolve_artists, pace=UNPACED),
    latest_generation=latest_generation,
)

_BY_FUNCTION = listening.BY_FUNCTION | seeds.BY_FUNCTION | playlists.BY_FUNCTION
CHECKS = {check.__name__.replace("_", "-"): (name, check) for name, checks in _BY_FUNCTION.items() for check in checks}


class CheckResult(Record):
    id: str
    status: Literal["passed", "failed", "skipped"]
    message: str = ""


def run_checks(implementation: object, *, seed: int = 0) -> list[CheckResult]:
    """Check each function of `REFERENCE` that the module or object has, async or not, and skip the others.

    Text names one: `file.py` or `package.module`, with `:name` for an object in it.
    """
    if isinstance(name := implementation, str):
        implementation = load_module(name) if name.endswith(".py") or ":" not in name else load_object(name)
    if not any(hasattr(implementation, name) for name in _BY_FUNCTION):
        raise RehearError(f"The implementation has none of these functions: {', '.join(_BY_FUNCTION)}.")
    logger, quiet = logging.getLogger("rehear.music"), logging.NullHandler()
    logger.addHandler(quiet)  # The checks make providers fail on purpose.
    try:
        with background_loop() as loop:
            return [_run(check_id, implementation, seed, loop) for check_id in CHECKS]
    finally:
        logger.removeHandler(quiet)


def _run(check_id: str, implementation: object, seed: int, loop: asyncio.AbstractEventLoop) -> CheckResult:
    name, check = CHECKS[check_id]
    if not hasattr(implementation, name):
        return CheckResult(check_id, "skipped", f"there is no {name}")
    try:
        check(Probe(getattr(implementation, name), Random(seed), loop))
    except (Exception, SystemExit) as error:
        return CheckResult(check_id, "failed", str(error) if isinstance(error, CheckFailed) else describe(error))
    return CheckResult(check_id, "passed")
