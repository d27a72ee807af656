"""The review page of a generated list: what it shows, and what it sends back."""

from typing import Any

from rehear.archive.judgements import Identity, ItemFinding
from rehear.cases.case import Case
from rehear.errors import RehearError
from rehear.jsonio import Record, loads
from rehear.reports.case_list import ListedCase
from rehear.reports.html.text import label, shown
from rehear.review.session import Review

_MAX_INTERESTS = 30
_MAX_TEXT = 4_000


class ItemForm(Record, forbid_unknown_fields=True):
    item: int
    identity: Identity | None = None
    fits: bool | None = None
    interests: list[bool | None] = []
    """In the order of `interests_of`."""
    unfamiliar: bool | None = None
    preview: bool | None = None
    exported: bool | None = None
    note: str = ""


def interests_of(case: Case) -> list[str]:
    """A case's `metadata.interests`, or else the top genres of an eclectic listening profile."""
    named = case.metadata.get("interests")
    if not isinstance(named, list):
        named = _names(case, "topGenres") if case.metadata.get("cohort") == "eclectic" else []
    return list(dict.fromkeys(name for name in named if isinstance(name, str)))[:_MAX_INTERESTS]


def profile_of(case: Case) -> dict[str, str]:
    """What a listening profile says of its listener's taste. Empty for any other input."""
    lists = {"Top artists": _names(case, "topArtists"), "Top genres": _names(case, "topGenres")}
    return {title: _readable(names) for title, names in lists.items() if names}


def list_view(review: Review, entry: ListedCase) -> dict[str, Any]:
    interests = interests_of(entry.checkpoint.case)

    def item_view(position: int, item: dict[str, Any]) -> dict[str, Any]:
        form = ItemForm(position, interests=[None] * len(interests))
        if (own := review.own.get((entry.row.id, position))) and isinstance(found := own.finding, ItemFinding):
            served = [found.interests.get(name) for name in interests]
            form = ItemForm(
                position, found.identity, found.fits, served, found.unfamiliar, found.preview, found.exported, own.note
            )
        facts = [(shown(key, 80), _readable(value)) for key, value in item.items() if key != review.identity_field]
        return {"name": _readable(item.get(review.identity_field or "", "")), "facts": facts, "form": form}

    return {
        "interests": [shown(name, 200) for name in interests],
        "items": [item_view(*numbered) for numbered in enumerate(review.items(entry.row))],
    }


def submit_item(review: Review, entry: ListedCase, body: bytes) -> None:
    form, interests = loads(body, ItemForm), interests_of(entry.checkpoint.case)
    if len(form.interests) > len(interests):
        raise RehearError("This case does not have so many interests.")
    review.judge_item(
        entry.row.id,
        form.item,
        form.note,
        identity=form.identity,
        fits=form.fits,
        interests={name: said for name, said in zip(interests, form.interests, strict=False) if said is not None},
        unfamiliar=form.unfamiliar,
        preview=form.preview,
        exported=form.exported,
    )


def _names(case: Case, key: str) -> list[Any]:
    profile = case.input.get("profile")
    entries = profile.get(key) if isinstance(profile, dict) else None
    return [entry.get("name") for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []


def _readable(value: Any) -> str:
    values = value if isinstance(value, list) else [value]
    return shown(", ".join(each if isinstance(each, str) else label(each) for each in values), _MAX_TEXT)
