"""What a list of recommended artists must be, and the bundled prompt that asks for one.

The part of the prompt that is the same for everyone comes first, so that providers can cache it.
"""

import contextlib
from collections.abc import Sequence
from typing import Annotated, Any, NotRequired, TypedDict

import msgspec
from msgspec import Meta

from rehear import ListContract
from rehear.music.profile import MAX_ARTISTS, MAX_GENRES, Locale, ProfileArtist, TasteProfile
from rehear.toolkit import Record, dumps, loads

COUNT = (15, 20)
EXAMPLE_ARTIST = "Placeholder Artist Name"
"""Stands in the prompt's example. It is nobody, so copying it can never pass for a good recommendation."""
_GENRES_PER_ARTIST = 8
_OTHER_ARTISTS = 1000

_LANGUAGES: dict[Locale, str] = {
    "en": "English",
    "es": "español",
    "fr": "français",
    "de": "Deutsch",
    "pt-BR": "português do Brasil",
    "it": "italiano",
    "nl": "Nederlands",
    "ro": "română",
    "pl": "polski",
    "tr": "Türkçe",
    "uk": "українська",
    "ru": "русский",
    "ja": "日本語",
    "ko": "한국어",
    "zh-CN": "简体中文",
}

_USUAL_COUNT = f"{COUNT[0]} to {COUNT[1]}"
INSTRUCTIONS = f"""\
You help a listener find music. From the profile below, choose {_USUAL_COUNT} real artists whom this \
listener would probably enjoy. Name each once, and name nobody from the profile, under any spelling.

Choosing
- The profile shows only part of what they have heard, so never say that an artist is new to them.
- When it shows separate interests, serve each on its own terms. Do not merge them into one style, let one genre \
take over, or deal out fixed shares.
- A missing tag or an empty history tells you nothing. It is not a dislike.
- Vary the list. Favour lesser-known artists, and include a few well-known ones.

Answering
Reply with a JSON array and nothing else. Each element is an object with these keys:
- "artistName": the name under which the artist releases music.
- "reasoning": two or three sentences. The first contains that exact name and says how the artist sounds and what \
they are known for. The rest say why they suit this listener. You may compare them with an artist in the profile \
if you name both.
- "confidence": a number from 0 to 1, for how likely the listener is to enjoy them.
- "genres": an array of short genre names.
- "suggestedAlbum": a good first album. If you are not sure of one, leave the key out; never give null or "".

The reasoning and the genres must be about the very artist you name. Similar names are easy to mix up: Beach House \
is not The Beach Boys.

This shows the form of one element. Do not copy its values.
{{"artistName":"{EXAMPLE_ARTIST}","reasoning":"{EXAMPLE_ARTIST} is known for a certain sound. It is close to one \
of this listener's interests.","confidence":0.7,"genres":["a genre"],"suggestedAlbum":"An Album Title"}}"""

_READING = """\
Listener's profile
seedWeight is a source's own number, and cannot be compared with another source's. Where tasteWeight is given, go \
by that. All weights are relative: they are neither play counts nor probabilities. Genres of null mean that the \
artist has no tags."""


def build_prompt(profile: TasteProfile, rows: tuple[int, int] = COUNT) -> str:
    count = f"{rows[0]} to {rows[1]}" if rows[0] < rows[1] else f"exactly {rows[0]}"
    others = profile.other_artists[:_OTHER_ARTISTS]
    artists = profile.top_artists[:MAX_ARTISTS]
    artist_lines = "\n".join(dumps(_artist(artist)).decode() for artist in artists)
    genres = ", ".join(f"{dumps(genre.name).decode()} {genre.weight:.2f}" for genre in profile.top_genres[:MAX_GENRES])
    patterns = profile.listening_patterns
    locale = profile.response_locale
    parts = [
        INSTRUCTIONS.replace(_USUAL_COUNT, count),
        *([f'Write every "reasoning" in this language: {_LANGUAGES[locale]}.'] if locale else []),
        _READING,
        f"Artists, strongest first ({len(artists)} of {len(profile.top_artists)} shown; any others are unknown):\n"
        + (artist_lines or "(none known)"),
        *([f"Also played, so name none of these either: {dumps(others).decode()}"] if others else []),
        f"Genres and their weights: {genres or '(none known)'}",
        f"Total listens: {patterns.total_listens}. Recent trend: {patterns.recent_trend}.",
    ]
    return "\n\n".join(parts)


def _artist(artist: ProfileArtist) -> dict[str, Any]:
    optional = {"tasteWeight": artist.taste_weight, "preferenceBasis": artist.preference_basis}
    return {
        "artistName": artist.name,
        "source": artist.source,
        "seedWeight": artist.play_count,
        **{key: value for key, value in optional.items() if value is not None},
        "genres": artist.genres[:_GENRES_PER_ARTIST] if artist.genres else None,
        "genreSource": artist.genre_source,
    }


class Messages(Record):
    """A prompt with a system message."""

    system: str
    user: str


Prompt = str | Messages


def parts_of(prompt: Prompt) -> tuple[str | None, str]:
    return (None, prompt) if isinstance(prompt, str) else (prompt.system, prompt.user)


def as_prompt(built: Any) -> Prompt | None:
    """From text or chat messages. None for anything else."""
    match built:
        case str(user) | [{"role": "user", "content": str(user)}] if user.strip():
            return user
        case [{"role": "system", "content": str(system)}, {"role": "user", "content": str(user)}] if user.strip():
            return Messages(system, user) if system.strip() else user
    return None


def read_prompt(text: str) -> Any:
    """The chat messages that a text holds as JSON, or else the text."""
    with contextlib.suppress(msgspec.DecodeError):
        match loads(text.encode("utf-8", "backslashreplace")):
            case [{"role": _, "content": _}, *_] as messages:
                return messages
    return text


class Recommendation(TypedDict):
    artistName: Annotated[str, Meta(min_length=1, max_length=200)]
    reasoning: Annotated[str, Meta(min_length=1, max_length=2000)]
    confidence: Annotated[float, Meta(ge=0, le=1)]
    genres: Annotated[list[Annotated[str, Meta(min_length=1, max_length=100)]], Meta(max_length=25)]
    suggestedAlbum: NotRequired[Annotated[str, Meta(min_length=1, max_length=300)]]


def recommendation_contract(
    examples: Sequence[str] = (EXAMPLE_ARTIST,), rows: tuple[int, int] = COUNT, catalogue: str | None = None
) -> ListContract:
    return ListContract(
        Recommendation,
        identity="artistName",
        count=rows,
        wrapper="recommendations",
        examples=examples,
        catalogue=catalogue,
    )
