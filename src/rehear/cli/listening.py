"""The commands from a listening history to a playlist. None of them calls a model."""

import contextlib
import random
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from rehear.cli.flags import JsonFlag
from rehear.cli.output import command, running_user_code, say, say_json
from rehear.errors import RehearError
from rehear.phrasing import plural

Exports = Annotated[
    list[Path], Parameter(help="Spotify, Last.fm, ListenBrainz or Subsonic files, zips or folders.", json_list=False)
]
LibraryFlag = Annotated[
    list[Path] | None, Parameter(help="A CSV or JSON file of your tracks: artist, title, path, genre.", json_list=False)
]


def profile(
    exports: Exports,
    /,
    *,
    out: Path,
    library: LibraryFlag = None,
    id: str = "personal",
    cohort: str = "personal",
    as_json: JsonFlag = False,
) -> None:
    """Turn your own listening history into a fixture that `recs run` can evaluate.

    Args:
        out: A new file for the fixture.
        id: The fixture's id.
        cohort: The cohort in which it is totalled.
    """
    from rehear.jsonio import pretty
    from rehear.music.exports import read_exports
    from rehear.music.files import check_new, write_new
    from rehear.music.library import read_library
    from rehear.music.listening import analyze
    from rehear.music.personal import check_labels, personal_fixture
    from rehear.reports.text.layout import table

    check_new(out)
    check_labels(id, cohort)
    owned = read_library(*library or ())
    history = read_exports(*exports)
    taste = analyze(history.snapshots, library_genres=owned.genres)
    fixture = personal_fixture(taste, history, id, cohort)
    write_new(out, pretty([fixture]))
    if as_json:
        say_json({"out": str(out), "fixture": fixture, "notes": history.notes})
        return
    patterns = taste.listening_patterns
    rows = [(each.name, f"{each.taste_weight:.3f}", each.source) for each in fixture["profile"].top_artists]
    listens = f" {plural(patterns.total_listens, 'listen')}, {patterns.recent_trend}." if patterns.total_listens else ""
    genres = ", ".join(genre.name for genre in fixture["profile"].top_genres)
    say(
        f"{plural(len(taste.top_artists), 'artist')}.{listens}",
        table("<><", [("Artist", "Weight", "Source"), *rows]),
        f"Genres: {genres}." if genres else "No genres are known. A --library with a genre column supplies them.",
        *history.notes,
        f"Saved in {out}. Next: {command('recs', 'run', '--fixtures', out, '--model', 'openai:NAME')}",
    )


def seeds(
    exports: Exports,
    /,
    *,
    limit: int = 30,
    library: LibraryFlag = None,
    library_ratio: float = 0.3,
    seed: int | None = None,
    as_json: JsonFlag = False,
) -> None:
    """Choose the artists from whom to search for similar ones.

    Args:
        limit: The most seeds to choose.
        library_ratio: The share of them to draw from the library.
        seed: A number that makes the choice repeatable.
    """
    from rehear.music.exports import read_exports
    from rehear.music.library import read_library
    from rehear.music.listening import analyze
    from rehear.music.seeds import select_seeds
    from rehear.reports.text.layout import table

    history = read_exports(*exports)
    owned = read_library(*library or ()).artists()
    chosen = select_seeds(
        analyze(history.snapshots),
        limit=limit,
        library=owned,
        library_ratio=library_ratio,
        random=random.Random(seed).random,
    )
    if as_json:
        say_json({"seedCount": len(chosen), "seeds": chosen, "notes": history.notes})
    else:
        say(plural(len(chosen), "seed"), table("<<", [(each.name, each.source) for each in chosen]), *history.notes)


def playlist(
    artists: Path,
    /,
    *,
    library: LibraryFlag,
    strategy: Literal["audition", "weekly_digest", "genre_focus", "mood_mix", "rediscover"] = "audition",
    size: int = 25,
    genre: str | None = None,
    mood: str | None = None,
    out: Path | None = None,
    jobs: Path | None = None,
    name: str = "default",
    user: str = "me",
    as_json: JsonFlag = False,
) -> None:
    """Find tracks in your library for recommended artists, and tell what became of each.

    Args:
        artists: A JSON array of recommendations, each with an artistName.
        strategy: Which recommendations to use.
        size: The most tracks to include.
        genre: The genre for genre_focus.
        mood: The mood for mood_mix.
        out: A new M3U file for the playlist.
        jobs: A folder in which to record this job, for `recs generation`.
        name: The playlist's name in that record.
        user: Its owner.
    """
    from rehear.music import playlists
    from rehear.music.files import check_new, write_new
    from rehear.music.library import read_library
    from rehear.music.playlists.selection import check_config
    from rehear.music.playlists.text import resolution_text

    config = playlists.PlaylistConfig(strategy, size, ("local",), genre, mood)
    check_config(config)
    if out:
        check_new(out)
    candidates = playlists.read_candidates(artists)
    owned = read_library(*library or ())
    if not owned.has_tracks:
        raise RehearError("The library has no track with an artist, a title and a path. Check its column names.")
    folder = playlists.JobFolder(jobs) if jobs else None
    with folder.running(name, user) if folder else contextlib.nullcontext() as job:
        made = playlists.generate_playlist(candidates, config, {"local": owned.search}, pace=playlists.UNPACED)
        if folder and job:
            folder.save(job, made)
        if out:
            write_new(out, playlists.as_m3u(made.tracks))
    say_json(made) if as_json else say(resolution_text(made.resolution), *([f"Saved in {out}."] if out else []))


def generation(jobs: Path, /, *, name: str = "default", user: str = "me", as_json: JsonFlag = False) -> None:
    """Show a user's newest job for a playlist.

    Args:
        jobs: The folder given to `recs playlist --jobs`.
        name: The playlist's name.
        user: Its owner.
    """
    from rehear.music.playlists import JobFolder, latest_generation
    from rehear.music.playlists.text import generation_text

    if not jobs.is_dir():
        raise RehearError(f"Cannot find the folder {jobs}.")
    found = latest_generation(JobFolder(jobs), name, user)
    say_json({"generation": found}) if as_json else say(generation_text(found))


def check(implementation: str = "rehear.music.checks:REFERENCE", /, *, seed: int = 0, as_json: JsonFlag = False) -> int:
    """Run the listening, seed and playlist checks on an implementation.

    Args:
        implementation: file.py or package.module with the functions to check. Add :name for an object in it.
        seed: Seeds the random numbers that the checks hand to it.
    """
    from rehear.music.checks import run_checks
    from rehear.recipes.loading import load_module, load_object
    from rehear.reports.text.layout import table

    is_module = implementation.endswith(".py") or ":" not in implementation
    with running_user_code():
        results = run_checks((load_module if is_module else load_object)(implementation), seed=seed)
    counts = Counter(each.status for each in results)
    passed = not counts["failed"]
    totals = ", ".join(f"{counts[status]} {status}" for status in ("passed", "failed", "skipped"))
    rows = [(each.status, each.id, each.message) for each in results]
    say_json({"passed": passed, "checks": results}) if as_json else say(table("<<<", rows), f"{totals}.")
    return 0 if passed else 1
