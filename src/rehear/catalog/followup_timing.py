"""Reading when a sender wants to hear back."""

from rehear import shapes

followup_timing = shapes.choice(
    name="followup-timing",
    purpose="Say when the sender wants to be contacted next.",
    input={"message": "text", "context": "text?"},
    question="When does the sender want the next contact? A date or time that concerns something else does not count.",
    options={
        "now": "At once, or as soon as possible.",
        "later": "At a stated time or after a stated delay, which includes an event with a stated date.",
        "after_event": "Once something happens that has no stated date.",
        "not_requested": "They neither ask for further contact nor refuse it.",
        "declined": "They refuse or cancel further contact.",
        "unclear": "They want contact, but its timing is missing or contradictory.",
    },
    example={"message": "Get back to me once the surveyor has been."},
)
