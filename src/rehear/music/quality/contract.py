"""What a list of recommended artists must be."""

from collections.abc import Sequence
from typing import Annotated, NotRequired, TypedDict

from msgspec import Meta

from rehear import ListContract

COUNT = (15, 20)
EXAMPLE_ARTIST = "Placeholder Artist Name"
"""Stands in the prompt's example. It is nobody, so copying it can never pass for a good recommendation."""


class Recommendation(TypedDict):
    artistName: Annotated[str, Meta(min_length=1, max_length=200)]
    reasoning: Annotated[str, Meta(min_length=1, max_length=2000)]
    confidence: Annotated[float, Meta(ge=0, le=1)]
    genres: Annotated[list[Annotated[str, Meta(min_length=1, max_length=100)]], Meta(max_length=25)]
    suggestedAlbum: NotRequired[Annotated[str, Meta(min_length=1, max_length=300)]]


def recommendation_contract(examples: Sequence[str] = (EXAMPLE_ARTIST,)) -> ListContract:
    return ListContract(
        Recommendation, identity="artistName", count=COUNT, wrapper="recommendations", examples=examples
    )
