"""The `recs` commands: a recommendation prompt and its models, and from a listening history to a playlist."""

import os
import re
import shlex
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, Parameter

from rehear import toolkit
from rehear.cli.evaluation import LimitFlags, saving_on_stop
from rehear.cli.flags import CallFlags, JsonFlag
from rehear.cli.output import command, progress_bar, running_user_code, say, say_json
from rehear.errors import RehearError
from rehear.phrasing import plural

if TYPE_CHECKING:
    from rehear import Model
    from rehear.music.playlists import Resolution
    from rehear.music.quality.musicbrainz import MusicBrainz
    from rehear.music.quality.report import QualityReport
    from rehear.music.quality.suite import PromptSuite

HOME = Path("evaluation-results/recommendation-quality")
PROMPTFOO = "promptfoo@0.126.0"

Exports = Annotated[
    list[Path], Parameter(help="Spotify, Last.fm, ListenBrainz or Subsonic files, zips or folders.", json_list=False)
]
LibraryFlag = Annotated[
    list[Path] | None, Parameter(help="A CSV or JSON file of your tracks: artist, title, path, genre.", json_list=False)
]
_MANY = Parameter(json_list=False, show_default=False)


@Parameter(name="*", group="What is asked")
@dataclass(kw_only=True)
class SuiteFlags:
    fixtures: Annotated[list[Path], _MANY] = field(default_factory=list)
    """A JSON file of profiles, in place of the bundled ones. May be repeated."""
    prompt: str | None = None
    """Your prompt builder: file.py:name, package.module:name or 'cmd:PROGRAM ARGUMENTS'."""
    example: Annotated[list[str], _MANY] = field(default_factory=list)
    """An artist whom your prompt shows as an example, and whom no answer may copy."""
    rows: str = "15-20"
    """How many artists a list must have, as in 10 or 10-15. The larger number is the k of nDCG at k."""

    def bounds(self) -> tuple[int, int]:
        from rehear.music.quality.suite import row_bounds

        found = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", self.rows)
        return row_bounds((int(found[1]), int(found[2] or found[1])) if found else 0)

    def suite(self) -> "PromptSuite":
        from rehear.music.quality.suite import PromptSuite

        with running_user_code():
            return PromptSuite(self.fixtures, self.prompt, self.example, self.bounds())

    def words(self) -> list[str]:
        """The same flags, for another command."""
        given = [("--fixtures", str(file)) for file in self.fixtures] + [("--example", name) for name in self.example]
        given += [] if self.rows == SuiteFlags.rows else [("--rows", self.rows)]
        return [word for pair in given for word in pair] + (["--prompt", self.prompt] if self.prompt else [])


@Parameter(name="*", group="Models")
@dataclass(kw_only=True)
class ChatModelFlags:
    model: Annotated[list[str], _MANY] = field(default_factory=list)
    """A chat model, such as openai:NAME or anthropic:NAME. Repeat it to compare several."""
    base_url: str | None = None
    """A compatible server for all the models. It gets no key unless --api-key-env names one."""
    api_key_env: str | None = None
    """The name of the environment variable that holds the key."""
    option: Annotated[list[str], _MANY] = field(default_factory=list)
    """NAME=VALUE to add to each request, as in max_tokens=8000."""

    def models(self) -> "list[Model]":
        if not self.model and (self.base_url or self.api_key_env or self.option):
            raise RehearError("--base-url, --api-key-env and --option need a --model.")
        shared: dict[str, Any] = {"base_url": self.base_url, "api_key_env": self.api_key_env, "option": self.option}
        return [CallFlags(model=name, **shared).arguments()["model"] for name in self.model]


@Parameter(name="*", group="Do the artists exist?")
@dataclass(kw_only=True)
class LookupFlags:
    musicbrainz: Annotated[bool, Parameter(show_default=False)] = False
    """Look every artist up in MusicBrainz, one a second. Needs --contact."""
    contact: str | None = None
    """Your email address or URL, which MusicBrainz asks of its callers."""
    musicbrainz_url: str | None = None
    """A mirror to ask in place of musicbrainz.org."""

    def catalogue(self) -> "MusicBrainz | None":
        from rehear.music.quality.musicbrainz import PUBLIC_URL, MusicBrainz

        if self.musicbrainz:
            return MusicBrainz(self.contact or "", PUBLIC_URL if self.musicbrainz_url is None else self.musicbrainz_url)
        if self.contact or self.musicbrainz_url:
            raise RehearError("--contact and --musicbrainz-url need --musicbrainz.")
        return None


def prepare(
    *, out: Path = HOME, asked: SuiteFlags | None = None, of: ChatModelFlags | None = None, as_json: JsonFlag = False
) -> None:
    """Write the cases, their manifest and a Promptfoo config. Nothing is sent.

    Args:
        out: The folder for them.
    """
    from rehear.music.quality.prepare import CONFIG, EXPORT, prepare

    suite, models = (asked or SuiteFlags()).suite(), (of or ChatModelFlags()).models()
    _ignore_home(out)
    manifest, kept_config = prepare(suite, out, models)
    if as_json:
        say_json({"folder": str(out), "manifest": manifest, "keptConfig": kept_config})
        return
    export = out / EXPORT
    promptfoo = shlex.join(["npx", "--yes", PROMPTFOO, "eval", "--config", str(out / CONFIG), "--output", str(export)])
    kept = f" Your edited {CONFIG} was kept." if kept_config else ""
    say(
        f"Prepared {plural(len(manifest['cases']), 'case')} in {out}.{kept}",
        f"Check the providers in {CONFIG}. Then, with Node 22 and their keys:\n"
        f"  PROMPTFOO_PYTHON={shlex.quote(sys.executable)} {promptfoo}\n"
        f"  {command('recs', 'replay', export, *(asked or SuiteFlags()).words())}",
    )


def run(
    *,
    out: Path = HOME / "run",
    of: ChatModelFlags | None = None,
    asked: SuiteFlags | None = None,
    limits: LimitFlags | None = None,
    lookups: LookupFlags | None = None,
    retries: int = 2,
    timeout: float = 180,
    as_json: JsonFlag = False,
) -> int:
    """Ask each model for recommendations, check them, and keep the evidence.

    Args:
        out: A new folder for report.json and an archive for each model.
        retries: Further attempts after a fault that may pass.
        timeout: Seconds for each attempt.
    """
    from rehear.music.quality.runs import REPORT, run_models

    models = (of or ChatModelFlags()).models()
    suite, catalogue = (asked or SuiteFlags()).suite(), (lookups or LookupFlags()).catalogue()
    options = asdict(limits or LimitFlags()) | {"retries": retries, "timeout": timeout}
    _ignore_home(out)
    with saving_on_stop(out, as_json), progress_bar() as progress:
        reports = run_models(suite, models, out, musicbrainz=catalogue, progress=progress, **options)
    return _finish(reports, out / REPORT, as_json=as_json)


def replay(
    capture: Path,
    report: Path = HOME / "report.json",
    /,
    *,
    out: Path | None = None,
    asked: SuiteFlags | None = None,
    lookups: LookupFlags | None = None,
    as_json: JsonFlag = False,
) -> int:
    """Check saved outputs. No model is called.

    Args:
        capture: A capture, or Promptfoo's JSON export.
        report: Where to write the report.
        out: A new folder in which to keep it as an archive, for compare, report and review.
    """
    from rehear.music.quality.runs import replay_capture

    suite, catalogue = (asked or SuiteFlags()).suite(), (lookups or LookupFlags()).catalogue()
    reports = replay_capture(suite, capture, report, out=out, musicbrainz=catalogue)
    _ignore_home(report)
    return _finish(reports, report, as_json=as_json)


def _ignore_home(written: Path) -> None:
    """The default folder holds prompts and answers, which may tell of a person's listening."""
    from rehear.music.files import keep_out_of_git

    if written.resolve().is_relative_to(HOME.resolve()):
        keep_out_of_git(HOME)


def init(name: str = "recommendations", /, *, asked: SuiteFlags | None = None, as_json: JsonFlag = False) -> None:
    """Make the fixtures a dataset of this project, for `rehear baseline` and `rehear check`.

    Args:
        name: The dataset's name.
    """
    from rehear.music.quality.dataset import add_dataset

    asked = asked or SuiteFlags()
    with running_user_code():
        files = add_dataset(name, asked.fixtures, asked.prompt, asked.example, asked.bounds())
    if as_json:
        say_json({"files": list(map(str, files))})
        return
    say(
        "\n  ".join(["Wrote", *map(os.path.relpath, files)]),
        "The cases and their baseline hold the profiles, so commit them only where those may be seen. Next:\n"
        f"  {command('baseline', name, '--model', 'openai:NAME')}\n  {command('check', name)}",
    )


def _finish(reports: "list[QualityReport]", path: Path, *, as_json: bool) -> int:
    from rehear.music.quality.report import quality_text
    from rehear.music.quality.runs import document

    if as_json:
        say_json(document(reports))
    else:
        archives = [report.archive for report in reports if report.archive]
        next_step = command("compare", *archives[:2]) if len(archives) > 1 else command("report", *archives)
        say(quality_text(reports), f"The report is in {path}." + (f" Next:\n  {next_step}" if archives else ""))
    return 0 if all(report.passed for report in reports) else 1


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
    from rehear.music.personal import save_profile

    fixture, artist_count, notes = save_profile(exports, out, library=library or (), id=id, cohort=cohort)
    if as_json:
        say_json({"out": str(out), "fixture": fixture, "notes": notes})
        return
    patterns = fixture["profile"].listening_patterns
    rows = [(each.name, f"{each.taste_weight:.3f}", each.source) for each in fixture["profile"].top_artists]
    listens = f" {plural(patterns.total_listens, 'listen')}, {patterns.recent_trend}." if patterns.total_listens else ""
    genres = ", ".join(genre.name for genre in fixture["profile"].top_genres)
    say(
        f"{plural(artist_count, 'artist')}.{listens}",
        toolkit.table("<><", [("Artist", "Weight", "Source"), *rows]),
        f"Genres: {genres}." if genres else "No genres are known. A --library with a genre column supplies them.",
        "This fixture has no labels. To measure the lists, make fixtures with `rehear recs backtest`.",
        *notes,
        f"Saved in {out}. Next: {command('recs', 'run', '--fixtures', out, '--model', 'openai:NAME')}",
    )


def backtest(
    exports: Exports,
    /,
    *,
    out: Path,
    cuts: int | None = None,
    at: Annotated[list[date] | None, _MANY] = None,
    catalogue: Annotated[list[Path] | None, _MANY] = None,
    library: LibraryFlag = None,
    id: str = "personal",
    as_json: JsonFlag = False,
) -> None:
    """Cut your history at several dates, into fixtures whose labels are the artists that you went on to find.

    Args:
        out: A new file for the fixtures.
        cuts: How many dates to choose; 6 by default.
        at: A date of your own, as in 2026-03-01. May be repeated.
        catalogue: A CSV or JSON file of artists and genres, the most popular first, for more baselines.
        id: The listener, whose cuts are one family.
    """
    from rehear.music.backtest import save_backtest

    files: dict[str, Any] = {"catalogue": catalogue or (), "library": library or ()}
    fixtures, notes = save_backtest(exports, out, cuts=cuts, at=at or (), id=id, **files)
    made = [
        {
            "id": each.id,
            "listens": each.profile.listening_patterns.total_listens,
            "excluded": len(each.profile.played()),
            "labels": len(each.later_artists),
        }
        for each in fixtures
    ]
    if as_json:
        say_json({"out": str(out), "cuts": made, "notes": notes})
        return
    header = ("Cut", "Listens before", "Artists excluded", "Found afterwards")
    say(
        toolkit.table("<>>>", [header, *(list(each.values()) for each in made)]),
        f"Baselines: {', '.join(fixtures[0].baselines)}."
        + ("" if catalogue else " A --catalogue gives stronger ones."),
        *notes,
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
    from rehear.music.personal import choose_seeds

    chosen = choose_seeds(exports, limit=limit, library=library or (), library_ratio=library_ratio, seed=seed)
    rows = [(each.name, each.source) for each in chosen.seeds]
    say_json(chosen) if as_json else say(plural(chosen.seed_count, "seed"), toolkit.table("<<", rows), *chosen.notes)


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
    from rehear.music.jobs import make_playlist
    from rehear.music.playlists import PlaylistConfig

    config = PlaylistConfig(strategy, size, genre=genre, mood=mood)
    made = make_playlist(artists, library or (), config, out=out, jobs=jobs, name=name, user=user)
    say_json(made) if as_json else say(_resolution_text(made.resolution), *([f"Saved in {out}."] if out else []))


def generation(jobs: Path, /, *, name: str = "default", user: str = "me", as_json: JsonFlag = False) -> None:
    """Show a user's newest job for a playlist.

    Args:
        jobs: The folder given to `recs playlist --jobs`.
        name: The playlist's name.
        user: Its owner.
    """
    from rehear.music.jobs import read_generation

    found = read_generation(jobs, name=name, user=user)
    if as_json:
        say_json({"generation": found})
    elif found is None:
        say("This user has never generated this playlist.")
    else:
        summary = _resolution_text(found.resolution) if found.resolution else "It has no summary."
        say(f"Job {found.job_id}: {found.status}.\n{summary}")


def _resolution_text(resolution: "Resolution") -> str:
    if not resolution.outcomes:
        return "No recommendation fits this strategy. Audition takes pending ones, and the others approved ones."
    rows = [
        (each.artist_name, each.status, each.resolved_track_count, each.included_track_count)
        for each in resolution.outcomes
    ]
    return (
        f"{plural(resolution.track_count, 'track')}. Artists: {resolution.requested_artist_count} selected, "
        f"{resolution.resolved_artist_count} with tracks, {resolution.included_artist_count} included.\n\n"
    ) + toolkit.table("<<>>", [("Artist", "Outcome", "Found", "Included"), *rows])


def check(implementation: str = "rehear.music.checks:REFERENCE", /, *, seed: int = 0, as_json: JsonFlag = False) -> int:
    """Run the listening, seed and playlist checks on an implementation.

    Args:
        implementation: file.py or package.module with the functions to check. Add :name for an object in it.
        seed: Seeds the random numbers that the checks hand to it.
    """
    from rehear.music.checks import run_checks

    with running_user_code():
        results = run_checks(implementation, seed=seed)
    counts = Counter(each.status for each in results)
    passed = not counts["failed"]
    totals = ", ".join(f"{counts[status]} {status}" for status in ("passed", "failed", "skipped"))
    rows = [(each.status, each.id, each.message) for each in results]
    say_json({"passed": passed, "checks": results}) if as_json else say(toolkit.table("<<<", rows), f"{totals}.")
    return 0 if passed else 1


app = App(name="recs", help="Check music recommendations, from listening history to playlist.")
_COMMANDS: list[Callable[..., int | None]] = [
    prepare,
    run,
    replay,
    init,
    profile,
    backtest,
    seeds,
    playlist,
    generation,
    check,
]
for position, function in enumerate(_COMMANDS):
    app.command(function, sort_key=position)
