"""Rating how close a sender is to buying."""

from rehear import shapes

buying_intent = shapes.score(
    name="buying-intent",
    purpose="Rate how close the sender of a message is to buying.",
    input={"message": "text", "context": "text?"},
    field="intent",
    question="How close is the sender to buying from the recipient, going by what they say?",
    levels={
        "none": "No interest in buying: support, selling, research or a need met elsewhere.",
        "curious": "Casual or distant interest, with no project under way.",
        "evaluating": "Actively comparing or testing options for a real need.",
        "ready": "Wants to buy, with one obstacle left, such as approval, price or fit.",
        "committed": "Has decided, and is ordering or arranging to pay.",
    },
    example={"message": "We will take ten seats as soon as legal has read the contract."},
)
