import asyncio
import json
import re
import time
from itertools import pairwise
from urllib.parse import parse_qs, urlsplit

import pytest
from support.files import write_json
from support.lists import SOUL, SUITE, capture, good_answer, rows
from support.server import Reply, Server, completion

import rehear
from rehear.music.quality.musicbrainz import MusicBrainz, status
from rehear.music.quality.runs import replay_capture, run_models

ARTISTS = [
    {"id": "1", "name": "Bill Withers", "score": 100},
    {"id": "2", "name": "Кино", "aliases": [{"name": "Kino"}]},
    {"id": "3", "name": "Nirvana"},
    {"id": "4", "name": "Nirvana"},
    {"id": "5", "name": "Guns N\u2019 Roses"},
    {"id": "6", "name": "Björk"},
    {"id": "89ad4ac3-39f7-470e-963a-56509c546377", "name": "Various Artists"},
]


def query_of(request):
    return parse_qs(urlsplit(request.path).query)


@pytest.fixture
def catalogue():
    """Like the real search, it has hits for any name at all."""
    with Server(lambda request: Reply(b"", 503) if "Broken" in request.path else {"artists": ARTISTS}) as running:
        running.client = MusicBrainz("me@example.org", running.url, interval=0)
        yield running


def search(client, *names):
    async def each():
        return [status(name, await client.search(name)) for name in names]

    return asyncio.run(each())


def test_each_outcome_is_recorded_and_replays_offline(catalogue, project):
    wanted = {
        "Bill Withers": "found",
        "Kino": "alias",
        "Nirvana": "ambiguous",
        "Guns N' Roses": "found",
        "Bjork": "not-found",
        "Various Artists": "not-found",
        "Broken": "lookup-error",
    }
    file = write_json(project / "c.json", capture({SOUL: json.dumps(rows(*wanted, count=7))}))
    (report,) = replay_capture(SUITE, file, out=project / "run", musicbrainz=catalogue.client)
    assert report.runs[0].lookups == wanted
    assert report.runs[0].codes == ["count", "lookup-error", "not-found"]
    assert len(catalogue.requests) == 6 + 4
    assert rehear.replay("run").report.contract.totals == report.totals
    assert len(catalogue.requests) == 6 + 4


def test_invented_artists_fail_and_each_name_is_asked_once(catalogue, server, project):
    server.respond = lambda request: completion(good_answer("no-history"))
    reports = run_models(SUITE, ["openai:a", "openai:b"], project / "out", musicbrainz=catalogue.client)
    assert [report.totals.codes["not-found"] for report in reports] == [len(SUITE.fixtures)] * 2
    assert len(catalogue.requests) == 15


def test_requests_are_named_quoted_and_a_second_apart(catalogue, rehear_cli, project):
    arrivals, respond = [], catalogue.respond
    catalogue.respond = lambda request: arrivals.append(time.monotonic()) or respond(request)
    outputs = {SOUL: json.dumps(rows('AC/DC" OR *', "B", count=2)), "hard-bop": json.dumps(rows("C", count=1))}
    flags = ("--musicbrainz", "--contact", "me@example.org", "--musicbrainz-url", f"{catalogue.url}/ws/2/")
    done = rehear_cli("recs", "replay", write_json(project / "c.json", capture(outputs)), *flags, status=1)
    first = catalogue.requests[0]
    assert "not found 3" in done.stdout
    assert urlsplit(first.path).path == "/ws/2/artist"
    assert query_of(first)["query"][0].startswith(r'artist:"AC\/DC\" OR \*" OR alias:')
    assert re.fullmatch(r"rehear/\S+ \( me@example.org \)", first.headers["user-agent"])
    assert min(later - earlier for earlier, later in pairwise(arrivals)) >= 0.99


def test_a_busy_server_is_asked_again(catalogue):
    catalogue.respond = lambda request: Reply(b"", 503) if len(catalogue.requests) < 3 else {"artists": ARTISTS}
    assert search(catalogue.client, "Björk") == ["found"]


@pytest.mark.parametrize(
    ("reply", "requests"), [(Reply(b"<html>"), 5), (Reply(b"", 403), 5), (Reply(b"", 503, {"Retry-After": 45}), 1)]
)
def test_a_failing_server_is_soon_left_alone_and_finds_nobody_missing(catalogue, project, reply, requests):
    catalogue.respond = lambda request: reply
    file = write_json(project / "c.json", capture({SOUL: good_answer(SOUL)}))
    (report,) = replay_capture(SUITE, file, musicbrainz=catalogue.client)
    assert (report.runs[0].codes, len(catalogue.requests)) == (["lookup-error"], requests)


@pytest.mark.parametrize("contact", ["", "me\r\nX-Other: 1"])
def test_a_contact_is_needed(catalogue, contact):
    with pytest.raises(rehear.RehearError, match="give `contact`"):
        MusicBrainz(contact, catalogue.url)
