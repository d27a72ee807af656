"""The recipe that asks for recommendations. It is made of data, so an archive replays without the prompt's builder."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from rehear import Context, ModelError, Recipe, RehearError
from rehear.music.profile import TasteProfile
from rehear.music.quality.musicbrainz import MusicBrainz, status
from rehear.music.quality.prompt import COUNT, EXAMPLE_ARTIST, Prompt, parts_of, recommendation_contract
from rehear.music.quality.suite import PromptBuilder, PromptSuite, Rows, names_file, render, row_bounds
from rehear.toolkit import Project, Record, describe_error, loads

NAME = "music-recommendations"
REVISION = 1
"""Of the recipe and the contract's rules. Raise it whenever the same reply could get another verdict."""


class _Settings(Record, omit_defaults=True):
    prompts: dict[str, Prompt]
    examples: list[str]
    musicbrainz: str | None
    """Where names were looked up, if they were. It is only a record: nothing is ever sent there."""
    rows: tuple[int, int] = COUNT


class _FixtureInput(Record):
    case_id: str


class _ProfileInput(_FixtureInput):
    profile: TasteProfile


class _Case(Record):
    input: _ProfileInput


def recipe_for(suite: PromptSuite, musicbrainz: MusicBrainz | None = None) -> Recipe[Any, Any]:
    endpoint = musicbrainz.endpoint if musicbrainz else None
    return _recipe(_Settings(suite.prompts, suite.examples, endpoint, suite.rows), musicbrainz)


def recommender(
    cases: Path,
    *,
    prompt: PromptBuilder | str | None = None,
    examples: Sequence[str] = (),
    rows: Rows = COUNT,
    musicbrainz: MusicBrainz | None = None,
) -> Recipe[Any, Any]:
    """The recipe for a dataset that `recs init` wrote. The builder runs now, on each profile in its `cases`."""
    try:
        inputs = [loads(line, _Case).input for line in cases.read_bytes().splitlines() if line.strip()]
    except (OSError, msgspec.DecodeError) as error:
        raise RehearError(f"Cannot read the profiles in {cases}: {describe_error(error)}") from None
    if isinstance(prompt, str) and names_file(prompt):
        prompt = str(Project().root / prompt)
    prompts = render({each.case_id: each.profile for each in inputs}, prompt, bounds := row_bounds(rows))
    endpoint = musicbrainz.endpoint if musicbrainz else None
    return _recipe(_Settings(prompts, [EXAMPLE_ARTIST, *examples], endpoint, bounds), musicbrainz)


def restore(settings: Any) -> Recipe[Any, Any]:
    try:
        return _recipe(msgspec.convert(settings, _Settings), None)
    except msgspec.ValidationError as error:
        raise RehearError(f"This run does not hold its prompts: {error}.") from None


def _recipe(settings: _Settings, musicbrainz: MusicBrainz | None) -> Recipe[Any, Any]:
    catalogue = settings.musicbrainz and f"MusicBrainz at {settings.musicbrainz}"
    contract = recommendation_contract(settings.examples, settings.rows, catalogue)
    # Held outside the recorded call, so that waiting for a turn does not count towards the call's timeout.
    turn = asyncio.Lock()

    async def search(name: str) -> Any:
        if musicbrainz is None:
            raise ModelError("A replay looks nothing up.")
        return await musicbrainz.search(name)

    async def look_up(name: str, ctx: Context) -> str:
        try:
            async with turn:
                return status(name, await ctx.call("musicbrainz", search, name))
        except ModelError:
            return "lookup-error"

    async def recommend(request: _FixtureInput, ctx: Context) -> Any:
        system, user = parts_of(settings.prompts[request.case_id])
        output = await ctx.chat(user, system=system)
        if settings.musicbrainz is None:
            return output
        return {"output": output, "lookups": {name: await look_up(name, ctx) for name in contract.names(output)}}

    definition = [REVISION, settings]
    return Recipe(recommend, name=NAME, min_confidence=None, scorer=contract, definition=definition, settings=settings)
