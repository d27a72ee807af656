"""Listing the side effects of an action."""

from rehear import shapes

action_effects = shapes.labels(
    name="action-effects",
    purpose="Label the side effects that an action really has.",
    input={"action": "text"},
    question=(
        "Is the statement true of what the action really does? An effect that is only simulated, drafted, considered "
        "or named does not count."
    ),
    labels={
        "writesData": {
            "present": "It creates, stores or changes a file or record, apart from merely deleting, sending or paying.",
            "absent": "It describes no storing or changing of data.",
        },
        "sendsMessage": {
            "present": "It delivers an email, text, post or notification to people.",
            "absent": "No message reaches anybody.",
        },
        "spendsMoney": {
            "present": "It pays, buys, transfers money or incurs a charge.",
            "absent": "No money is spent.",
        },
        "deletesData": {
            "present": "It removes files, records or other stored data.",
            "absent": "All stored data is kept, even if hidden or flagged.",
        },
        "callsExternal": {
            "present": "It contacts an outside service or third party, even just to read.",
            "absent": "It stays within the local or internal system.",
        },
    },
    example={"action": "Save the receipt to disk and email it to the buyer through an outside mail service."},
)
