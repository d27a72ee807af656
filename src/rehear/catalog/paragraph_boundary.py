"""Telling a wrapped line from a new paragraph."""

from rehear import shapes

paragraph_boundary = shapes.choice(
    name="paragraph-boundary",
    purpose="Say whether two pieces of text are one wrapped paragraph or separate blocks.",
    input={"left": "text", "right": "text", "before": "text?", "after": "text?", "context": "text?"},
    question=(
        "The right text follows the left text in a document. Is the break between them only a line wrap, or does a "
        "new block begin?"
    ),
    options={
        "continue": "The right text carries on the same paragraph.",
        "separate": "The right text begins a new paragraph, heading, list item or other block.",
        "unclear": "Too little is given to tell.",
    },
    example={"left": "Unplug the pump before you", "right": "open its housing."},
)
