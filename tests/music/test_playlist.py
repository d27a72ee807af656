from datetime import UTC, datetime, timedelta

import pytest

from rehear.music.playlists import UNPACED, Candidate, PlaylistConfig, generate_playlist, select_artists

NOW = datetime(2026, 1, 1, tzinfo=UTC)
CANDIDATES = [
    Candidate("Pending"),
    Candidate("New", genres=["Dark Ambient"], status="approved", approved_at=NOW - timedelta(days=2)),
    Candidate("Old", genres=["Dub"], status="approved", approved_at=NOW - timedelta(days=40)),
]


@pytest.mark.parametrize(
    ("config", "name"),
    [
        (PlaylistConfig(), "Pending"),
        (PlaylistConfig("weekly_digest"), "New"),
        (PlaylistConfig("rediscover"), "Old"),
        (PlaylistConfig("genre_focus", genre="dub"), "Old"),
        (PlaylistConfig("mood_mix", mood="chill"), "New"),
    ],
)
def test_each_strategy_has_its_pool(config, name):
    assert [artist.name for artist in select_artists(CANDIDATES, config, NOW)] == [name]


def test_a_providers_error_text_is_not_logged(caplog):
    def failing(artist, limit):
        raise OSError("key=hush")

    generate_playlist(CANDIDATES, PlaylistConfig(), {"spotify": failing}, pace=UNPACED)
    assert "spotify" in caplog.text
    assert "hush" not in caplog.text
