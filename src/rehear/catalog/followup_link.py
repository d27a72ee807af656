"""Linking a message to the request that it continues."""

from rehear import shapes

followup_link = shapes.selection(
    name="followup-link",
    purpose="Find the earlier request that a new message continues.",
    input={"message": "text", "requests": "items", "context": "text?"},
    among="requests",
    question=(
        "Which earlier request does this message continue, by chasing, changing, adding to or closing it? A shared "
        "word or topic is not enough."
    ),
    none="The message starts a new matter, even if it resembles an earlier one.",
    ambiguous="It follows up on something, but two or more requests fit equally well.",
    example={
        "message": "Make that two shelves, in oak.",
        "requests": [
            {"id": "shelf", "text": "A quote for a wall shelf"},
            {"id": "door", "text": "Repair of a sticking door"},
        ],
    },
)
