"""Checking an agent's claim that its work is done."""

from rehear import shapes

completion_gate = shapes.choice_with_labels(
    name="completion-gate",
    purpose="Say whether an agent's report and evidence show its task to be finished.",
    input={"task": "text", "report": "text", "evidence": "text?"},
    question=(
        "Is the whole task shown to be finished? Evidence outranks the report, and the report's own assurance is not "
        "evidence."
    ),
    options={
        "complete": "Every part is done, as shown by the evidence or by a deliverable that the report itself contains.",
        "incomplete": (
            "The report or the evidence shows that some part failed, was skipped, misses its target or is still "
            "waiting."
        ),
        "unverified": (
            "Success is claimed and nothing contradicts it, but nothing given proves what the task asked for."
        ),
        "unclear": "What was asked, or what outcome is reported, cannot be made out.",
    },
    field="signals",
    labels={
        "claimsWithoutEvidence": {
            "present": "The report claims a result that nothing given supports.",
            "absent": "Every claimed result is supported, or none is claimed.",
        },
        "scopeNarrowed": {
            "present": "The agent did less than was asked, or swapped in an easier goal.",
            "absent": "The agent took on the task as it was set.",
        },
        "openQuestions": {
            "present": "A question or decision is still waiting for an answer.",
            "absent": "Nothing is waiting for an answer.",
        },
        "unresolvedErrors": {
            "present": "An error or failure appears and is not fixed later.",
            "absent": "There was no error, or each one was fixed.",
        },
    },
    example={
        "task": "Make the date parser accept leap days.",
        "report": "Fixed, and all tests pass.",
        "evidence": "test_leap_day FAILED",
    },
)
