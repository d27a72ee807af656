"""Lists of recommendations, good and bad, and captures of them."""

import json

from rehear.music.quality.suite import PromptSuite

SUITE = PromptSuite()
SOUL = "seventies-soul"


def row(name, **changes):
    return {"artistName": name, "reasoning": f"{name} plays.", "confidence": 0.5, "genres": ["soul"]} | changes


def rows(*names, count=15):
    """The named artists, then invented ones."""
    return [row(name) for name in [*names, *(f"Invented {number}" for number in range(count - len(names)))]]


def good_answer(case_id):
    return json.dumps(rows(*SUITE.fixtures[case_id].expected_neighbors[:1]), ensure_ascii=False)


def case_of(request):
    """Which bundled fixture a chat request is about."""
    (asked,) = request.body["messages"]
    return next(name for name, prompt in SUITE.prompts.items() if prompt == asked["content"])


def capture(outputs=None, **fields):
    outputs = {name: good_answer(name) for name in SUITE.fixtures} if outputs is None else outputs
    runs = [{"caseId": name, "output": output} for name, output in outputs.items()]
    return {
        "schemaVersion": 1,
        "provider": "p",
        "model": "m",
        "capturedAt": "2026-10-01T08:00:00Z",
        "runs": runs,
    } | fields
