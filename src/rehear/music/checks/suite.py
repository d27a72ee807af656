"""Every check, the function that it needs, and the runner."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from random import Random
from types import SimpleNamespace
from typing import Literal

from rehear.errors import RehearError, describe
from rehear.jsonio import Record
from rehear.music.checks import listening, playlists, seeds
from rehear.music.checks.probe import CheckFailed, Probe, background_loop
from rehear.music.listening import analyze, ranked_snapshot
from rehear.music.playlists import UNPACED, generate_playlist, latest_generation, resolve_artists
from rehear.music.seeds import find_similar, select_seeds

REFERENCE = SimpleNamespace(
    analyze=analyze,
    ranked_snapshot=ranked_snapshot,
    select_seeds=select_seeds,
    find_similar=find_similar,
    generate_playlist=partial(generate_playlist, pace=UNPACED),
    resolve_artists=partial(resolve_artists, pace=UNPACED),
    latest_generation=latest_generation,
)

_BY_FUNCTION: dict[str, list[Callable[[Probe], None]]] = {
    "analyze": [
        listening.shares,
        listening.rescaling,
        listening.repeats,
        listening.order,
        listening.extreme_scores,
        listening.identities,
        listening.genres,
        listening.new_snapshot,
        listening.trends,
    ],
    "ranked_snapshot": [listening.ranks],
    "select_seeds": [
        seeds.cap,
        seeds.changed_profile,
        seeds.rotation,
        seeds.controlled_randomness,
        seeds.unweighted,
        seeds.inputs_unchanged,
        seeds.duplicates,
        seeds.library_slots,
        seeds.underfilled,
    ],
    "find_similar": [seeds.failing_source],
    "generate_playlist": [
        playlists.no_provider,
        playlists.empty_lookup,
        playlists.upstream_error,
        playlists.fallback,
        playlists.unrelated_results,
        playlists.crowded_results,
        playlists.secrets_in_logs,
        playlists.size_cap,
        playlists.counters,
    ],
    "resolve_artists": [playlists.limited],
    "latest_generation": [playlists.owned_detail, playlists.no_history, playlists.unusable_summary],
}
CHECKS = {check.__name__.replace("_", "-"): (name, check) for name, checks in _BY_FUNCTION.items() for check in checks}


class CheckResult(Record):
    id: str
    status: Literal["passed", "failed", "skipped"]
    message: str = ""


def run_checks(implementation: object, *, seed: int = 0) -> list[CheckResult]:
    """Check each function of `REFERENCE` that the module or object has, async or not, and skip the others."""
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
