"""Reading who is to make the next call."""

from rehear import shapes

callback_responsibility = shapes.choice(
    name="callback-responsibility",
    purpose="Say which side of a conversation is to make the next call.",
    input={"conversation": "text", "roles": "text"},
    question=(
        "As things stand at the end of the conversation, who is to make the next phone call? The roles say which "
        "speaker is the business and which the customer."
    ),
    options={
        "business": "The business, or a colleague there, is to call first.",
        "customer": "The customer is to call first.",
        "either": "They agree that either side may call.",
        "none": "No call is arranged. A courtesy invitation to call arranges none.",
        "unclear": "A call is expected, but no caller is named or agreed, or the caller's side is unknown.",
    },
    example={
        "conversation": "A: Is my bike ready? B: Not yet. I will ring you when it is.",
        "roles": "A is the customer. B works at the repair shop.",
    },
)
