"""The turns of phrase that messages share."""

from collections.abc import Iterable, Sequence


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(items: Sequence[str], limit: int, separator: str = ", ") -> str:
    """The first few, and dots for the rest."""
    return separator.join([*items[:limit], "..."] if len(items) > limit else items)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A suggestion to append to a message, or nothing when no known word is close."""
    from difflib import get_close_matches

    by_folded = {candidate.casefold(): candidate for candidate in known}
    closest = get_close_matches(word.casefold(), by_folded, n=1)
    return f" (did you mean {by_folded[closest[0]]!r}?)" if closest else ""
