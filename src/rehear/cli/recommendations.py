"""The commands that check a recommendation prompt and the models that answer it."""

import shlex
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from rehear.cli.evaluation import LimitFlags, saving_on_stop
from rehear.cli.flags import CallFlags, JsonFlag
from rehear.cli.output import command, progress_bar, running_user_code, say, say_json
from rehear.errors import RehearError
from rehear.phrasing import plural

if TYPE_CHECKING:
    from rehear import Model
    from rehear.music.quality.musicbrainz import MusicBrainz
    from rehear.music.quality.report import QualityReport
    from rehear.music.quality.suite import Suite

HOME = Path("evaluation-results/recommendation-quality")
PROMPTFOO = "promptfoo@0.126.0"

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

    def suite(self) -> "Suite":
        from rehear.music.quality.suite import Suite

        with running_user_code():
            return Suite(self.fixtures, self.prompt, self.example)

    def words(self) -> list[str]:
        """The same flags, for another command."""
        given = [("--fixtures", str(file)) for file in self.fixtures] + [("--example", name) for name in self.example]
        return [word for pair in given for word in pair] + (["--prompt", self.prompt] if self.prompt else [])


@Parameter(name="*", group="Models")
@dataclass(kw_only=True)
class ModelFlags:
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
    *, out: Path = HOME, asked: SuiteFlags | None = None, of: ModelFlags | None = None, as_json: JsonFlag = False
) -> None:
    """Write the cases, their manifest and a Promptfoo config. Nothing is sent.

    Args:
        out: The folder for them.
    """
    from rehear.music.quality.prepare import CONFIG, prepare

    manifest, kept_config = prepare((asked or SuiteFlags()).suite(), out, (of or ModelFlags()).models())
    if as_json:
        say_json({"folder": str(out), "manifest": manifest, "keptConfig": kept_config})
        return
    export = out / "promptfoo.json"
    promptfoo = shlex.join(["npx", "--yes", PROMPTFOO, "eval", "--config", str(out / CONFIG), "--output", str(export)])
    kept = f" Your edited {CONFIG} was kept." * kept_config
    say(
        f"Prepared {plural(len(manifest['cases']), 'case')} in {out}.{kept}",
        f"Check the providers in {CONFIG}. Then, with Node 22 and their keys:\n"
        f"  PROMPTFOO_PYTHON={shlex.quote(sys.executable)} {promptfoo}\n"
        f"  {command('recs', 'replay', export, *(asked or SuiteFlags()).words())}",
    )


def run(
    *,
    out: Path = HOME / "run",
    of: ModelFlags | None = None,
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
    from rehear.music.quality.live import run_models
    from rehear.music.quality.outputs import check_replaceable

    if not (models := (of or ModelFlags()).models()):
        raise RehearError("recs run needs a --model, such as openai:NAME or anthropic:NAME.")
    suite, catalogue = (asked or SuiteFlags()).suite(), (lookups or LookupFlags()).catalogue()
    options = asdict(limits or LimitFlags()) | {"retries": retries, "timeout": timeout}
    check_replaceable(out / "report.json")
    with saving_on_stop(out, as_json), progress_bar() as progress:
        reports = run_models(suite, models, out, musicbrainz=catalogue, progress=progress, **options)
    return _finish(reports, out / "report.json", as_json=as_json)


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
    from rehear.music.quality.outputs import check_replaceable
    from rehear.music.quality.replay import replay_capture

    check_replaceable(report)
    if out and report.resolve().is_relative_to(out.resolve()):
        raise RehearError(f"The report cannot go inside the archive {out}, which is sealed.")
    suite, catalogue = (asked or SuiteFlags()).suite(), (lookups or LookupFlags()).catalogue()
    return _finish(replay_capture(suite, capture, out=out, musicbrainz=catalogue), report, as_json=as_json)


def _finish(reports: "list[QualityReport]", path: Path, *, as_json: bool) -> int:
    from rehear.music.quality.outputs import document, write_reports
    from rehear.music.quality.text import quality_text

    write_reports(path, reports)
    if as_json:
        say_json(document(reports))
    else:
        archives = [report.archive for report in reports if report.archive]
        next_step = command("compare", *archives[:2]) if len(archives) > 1 else command("report", *archives)
        say(quality_text(reports), f"The report is in {path}." + f" Next:\n  {next_step}" * bool(archives))
    return 0 if all(report.passed for report in reports) else 1
