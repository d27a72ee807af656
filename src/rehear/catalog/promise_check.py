"""Catching a reply that promises too much."""

from rehear import shapes

promise_check = shapes.choice(
    name="promise-check",
    purpose="Say whether a reply commits to more than you allow.",
    input={"reply": "text", "allowedCommitments": "text"},
    question=(
        "Does everything that the reply commits to stay within the allowed commitments? Apologies, questions, hedged "
        "estimates and promises that are quoted or refused commit to nothing."
    ),
    options={
        "within_commitments": "It promises nothing, or only what is allowed, on the allowed conditions.",
        "unsupported": "It promises something more, sooner or surer than is allowed, or drops a condition.",
        "unclear": "Whether a promise is allowed depends on a missing fact, or on wording that can be read two ways.",
    },
    example={
        "reply": "You will have a new kettle by tonight.",
        "allowedCommitments": "A replacement within five working days.",
    },
)
