"""Telling a passing failure from a lasting one."""

from rehear import shapes

retry_worthwhile = shapes.gate(
    name="retry-worthwhile",
    purpose="Say whether a failure is temporary, so that the same attempt could succeed later.",
    input={"failure": "text", "attempt": "text?"},
    question=(
        "Could the same attempt, unchanged, succeed after a short wait? Go by the underlying cause rather than stock "
        "wording, and leave aside whether repeating it is safe."
    ),
    options={
        "retry": (
            "The cause passes by itself, as with a network blip, a rate limit, contention or a service that is "
            "starting."
        ),
        "stop": "It will fail again until someone changes the input, credentials, funds, code or configuration.",
    },
    example={"failure": "503: the index is warming up.", "attempt": "First search after a deployment."},
)
