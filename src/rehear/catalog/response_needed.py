"""Telling the messages that are owed a reply from those that are not."""

from rehear import shapes

response_needed = shapes.choice(
    name="response-needed",
    purpose="Say whether a message is owed a real reply.",
    input={"message": "text", "context": "text?"},
    question=(
        "Does the recipient owe this message a reply of substance? A courtesy acknowledgement does not count as one."
    ),
    options={
        "reply_needed": (
            "It asks a real question, requests an action, reports an open problem or gives what the recipient was "
            "waiting for to go on."
        ),
        "no_reply_needed": (
            "It only thanks, closes, informs or withdraws, is automatic or bulk mail, or leaves the next step with "
            "the sender."
        ),
        "unclear": "It is too fragmentary to tell whether the sender expects anything.",
    },
    example={"message": "Thanks, the new password works."},
)
