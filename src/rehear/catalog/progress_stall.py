"""Noticing that an agent is going in circles."""

from rehear import shapes

progress_stall = shapes.gate(
    name="progress-stall",
    purpose="Say whether an agent is going in circles or still getting closer to its objective.",
    input={"transcript": "text", "objective": "text"},
    question="Is the agent stuck, as of its latest steps? Go by what the steps achieve, not by the agent's commentary.",
    options={
        "stalled": "It repeats or alternates attempts, plans or questions, and gains no new result or information.",
        "progressing": (
            "Its recent steps finish work, learn something or narrow the problem, even if they look alike or some fail."
        ),
    },
    example={
        "objective": "Install the dependencies.",
        "transcript": "Ran install: checksum error. Ran install: checksum error. Ran install: checksum error.",
    },
)
