"""The labelled examples that one document's blocks offer."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rehear.documents.blocks import Block

ROLE, BOUNDARY = "text-block-role", "paragraph-boundary"

_LENGTHS = range(8, 1201)
_CONTEXT_LENGTH = 300
_FEWEST_WORDS_TO_CUT = 12
_BREAKS = {("heading", "body"), ("body", "body"), ("list_item", "list_item")}


class Example(NamedTuple):
    recipe: str
    kind: str
    """What it was made from. A document gives a limited number of each kind."""
    line: int
    subject: dict[str, str]
    context: dict[str, str]
    verdict: str
    why: str

    def quota(self, per_kind: int) -> int:
        """There are several kinds of break and one kind of wrap, so this keeps the two labels level."""
        return per_kind * len(_BREAKS) if self.kind == "wrap" else per_kind


def examples_in(blocks: Sequence[Block]) -> Iterator[Example]:
    for at, block in enumerate(blocks):
        if block.role is None or len(block.text) not in _LENGTHS:
            continue
        context = _around(blocks, at, at)
        why = f"is marked up as {block.role}"
        yield Example(ROLE, block.role, block.line, {"text": block.text}, context, block.role, why)
        if block.role == "body" and len(words := block.text.split()) >= _FEWEST_WORDS_TO_CUT:
            halves = {"left": " ".join(words[: len(words) // 2]), "right": " ".join(words[len(words) // 2 :])}
            why = "is one paragraph, cut here at its middle word"
            yield Example(BOUNDARY, "wrap", block.line, halves, context, "continue", why)
        for following in blocks[at + 1 : at + 2]:
            if (block.role, following.role) in _BREAKS and len(following.text) in _LENGTHS:
                pair = {"left": block.text, "right": following.text}
                why = f"is a {block.role} block, and another block starts at line {following.line}"
                yield Example(
                    BOUNDARY, f"after_{block.role}", block.line, pair, _around(blocks, at, at + 1), "separate", why
                )


def _around(blocks: Sequence[Block], first: int, last: int) -> dict[str, str]:
    before = blocks[first - 1].text[-_CONTEXT_LENGTH:] if first else ""
    after = blocks[last + 1].text[:_CONTEXT_LENGTH] if last + 1 < len(blocks) else ""
    return {side: text for side, text in (("before", before), ("after", after)) if text.strip()}
