import asyncio
import importlib
import inspect
import sys
from functools import partial
from types import SimpleNamespace

import pytest

from rehear.music.checks import CHECKS, REFERENCE, run_checks
from rehear.music.playlists import UNPACED

A, S, P, J = "listening", "seeds", "playlists", "jobs"
# For each check, one edit to our own source that it must catch.
FAULTS = {
    "shares": (A, "largest / total", "largest"),
    "rescaling": (A, "0 < evidence", "1e-9 < evidence"),
    "repeats": (A, "_as_shares(_merged(source, identities))", "_as_shares(source)"),
    "order": (A, "sorted(mentions, key=_strongest_first)", "mentions"),
    "extreme-scores": (A, "max(evidence, default=0) or 1", "1"),
    "identities": (A, "valid_mbid(row.mbid)", "None"),
    "genres": (A, "for mention in group for genre", "for mention in group[:1] for genre"),
    "new-snapshot": (A, "= list(snapshots)", "= globals()['seen'] = [*globals().get('seen', ()), *snapshots]"),
    "trends": (A, "1.1, 0.9", "1, 1"),
    "ranks": (A, "=1 / rank", "=row.play_count"),
    "cap": (S, ">= size", "> size"),
    "changed-profile": (S, "(profile.top_artists,", "(globals().setdefault('first', profile).top_artists,"),
    "rotation": (S, "(last + 1)", "last"),
    "controlled-randomness": (S, "floor(random()", "floor(system_random.random()"),
    "unweighted": (S, "0 < artist.taste", "0 <= artist.taste"),
    "inputs-unchanged": (S, "return list(seeds.values())", "library.clear(); return list(seeds.values())"),
    "duplicates": (S, "setdefault(identity,", "setdefault(artist.name,"),
    "library-slots": (S, "math.floor(limit * library_ratio + 0.5)", "round(limit * library_ratio)"),
    "underfilled": (S, "    fill(listened, limit)\n", ""),
    "failing-source": (S, "report_failure(source, error)", "str(error)"),
    "no-provider": (P, 'Status = "unavailable"', 'Status = "unmatched"'),
    "empty-lookup": (P, 'else "unmatched"', 'else "error"'),
    "upstream-error": (P, '"error" if status == "error" else ', ""),
    "fallback": (P, "continue", "break"),
    "unrelated-results": (P, "credited and not", "not"),
    "crowded-results": (P, "(artist, SEARCH_SIZE) if", "(artist, SEARCH_SIZE)[:count] if"),
    "secrets-in-logs": (P, "report_failure(source, error)", "report_failure(str(error), error)"),
    "size-cap": (P, "config.size - len(tracks)", "config.size"),
    "limited": (P, "found and not included", "False"),
    "counters": (P, "resolved_track_count > 0", "resolved_track_count >= 0"),
    "owned-detail": (J, "(job.playlist_id, job.user_id) == (playlist_id, user_id)", "True"),
    "no-history": (J, "        return None", "        return {}"),
    "unusable-summary": (J, "loads(dumps(job.resolution), Resolution)", "job.resolution"),
}


def test_ours_passes(rehear_cli):
    assert {check["status"] for check in rehear_cli.json("recs", "check")["checks"]} == {"passed"}


@pytest.mark.parametrize("check_id", CHECKS)
def test_each_check_catches_its_fault(check_id, monkeypatch):
    where, sound, faulty = FAULTS[check_id]
    module = importlib.import_module(f"rehear.music.{where}")
    source = inspect.getsource(module)
    assert sound in source
    broken = {"__name__": module.__name__}
    exec(source.replace(sound, faulty), broken)
    name = CHECKS[check_id][0]
    monkeypatch.setattr(REFERENCE, name, partial(broken[name], pace=UNPACED) if where == P else broken[name])
    (result,) = (
        each for each in run_checks(SimpleNamespace(**{name: getattr(REFERENCE, name)})) if each.id == check_id
    )
    assert result.status == "failed"
    assert "expected" in result.message.lower() or "Overflow" in result.message


def test_a_users_file_fails_with_status_1(rehear_cli, project):
    (project / "mine.py").write_text("class Mine:\n    select_seeds = lambda profile, **options: []\n", "utf-8")
    report = rehear_cli.json("recs", "check", "mine.py:Mine", status=1)
    assert {"failed", "skipped"} <= {check["status"] for check in report["checks"]}


def test_a_whole_file_can_be_checked(rehear_cli, project):
    (project / "mine.py").write_text("from rehear.music.listening import analyze\n", "utf-8")
    assert "9 passed, 0 failed" in rehear_cli("recs", "check", "mine.py").stdout


def test_async_functions_share_one_loop_and_get_async_services():
    loops = set()

    def as_async(function):
        async def call(*arguments, **options):
            loops.add(loop := asyncio.get_running_loop())

            def blocking(service):
                return service and (lambda *given: asyncio.run_coroutine_threadsafe(service(*given), loop).result())

            if isinstance(arguments[-1], dict):
                arguments = *arguments[:-1], {name: blocking(service) for name, service in arguments[-1].items()}
            return await asyncio.to_thread(function, *arguments, **options)

        return call

    async def from_async_code():
        return run_checks(SimpleNamespace(**{name: as_async(each) for name, each in vars(REFERENCE).items()}))

    assert {each.status for each in asyncio.run(from_async_code())} == {"passed"}
    assert len(loops) == 1


async def exits_later(snapshots):
    sys.exit(0)


@pytest.mark.parametrize("analyze", [lambda snapshots: sys.exit(0), exits_later])
def test_an_implementation_that_exits_fails(analyze):
    assert {each.status for each in run_checks(SimpleNamespace(analyze=analyze))} == {"failed", "skipped"}
