"""The recipe that asks for recommendations. It is made of data, so an archive replays without the prompt's builder."""

import asyncio
from typing import Any

import msgspec

from rehear import Context, ModelError, Recipe, RehearError
from rehear.music.quality.musicbrainz import MusicBrainz, status
from rehear.music.quality.prompt import recommendation_contract
from rehear.music.quality.suite import PromptSuite
from rehear.toolkit import Record

NAME = "music-recommendations"
REVISION = 1
"""Of the recipe and the contract's rules. Raise it whenever the same reply could get another verdict."""


class _Settings(Record):
    prompts: dict[str, str]
    examples: list[str]
    musicbrainz: str | None
    """Where names were looked up, if they were. It is only a record: nothing is ever sent there."""


class _FixtureInput(Record):
    case_id: str


def recipe_for(suite: PromptSuite, musicbrainz: MusicBrainz | None = None) -> Recipe[Any, Any]:
    return _recipe(_Settings(suite.prompts, suite.examples, musicbrainz.endpoint if musicbrainz else None), musicbrainz)


def restore(settings: Any) -> Recipe[Any, Any]:
    try:
        return _recipe(msgspec.convert(settings, _Settings), None)
    except msgspec.ValidationError as error:
        raise RehearError(f"This run does not hold its prompts: {error}.") from None


def _recipe(settings: _Settings, musicbrainz: MusicBrainz | None) -> Recipe[Any, Any]:
    contract = recommendation_contract(settings.examples)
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
        output = await ctx.chat(settings.prompts[request.case_id])
        if settings.musicbrainz is None:
            return output
        return {"output": output, "lookups": {name: await look_up(name, ctx) for name in contract.names(output)}}

    definition = [REVISION, settings]
    return Recipe(recommend, name=NAME, min_confidence=None, scorer=contract, definition=definition, settings=settings)
