"""Reading the scope of a request to stop contact."""

from rehear import shapes

contact_opt_out = shapes.choice(
    name="contact-opt-out",
    purpose="Say how much future contact the sender wants stopped.",
    input={"message": "text", "context": "text?"},
    question=(
        "How much future contact does the sender ask to have stopped? Go by their words, not by what a law may require."
    ),
    options={
        "all_contact": "All contact, by any means and on any subject.",
        "channel": "One means of contact, such as calls, texts, email or post.",
        "campaign": "One mailing, subject or kind of content, such as all marketing.",
        "none": "No contact is to stop, even if an offer is declined or an order cancelled.",
        "unclear": "Something may be meant to stop, but what or how much cannot be told.",
    },
    example={"message": "No more phone calls, please. Email is fine."},
)
