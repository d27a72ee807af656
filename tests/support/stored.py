"""A whole project as release 0.1.0 left it: what was evaluated there, and the stand-in that answered."""

import errno
import json
import time
from contextlib import contextmanager
from typing import NamedTuple

from support.files import REPOSITORY
from support.server import KEY, Reply, Server, answer_anything, completion, token

PROJECT = REPOSITORY / "tests" / "fixtures" / "rehear-1-project"
RECORDED = "recorded.tar.xz"
"""The project's cases, and all that rehear wrote there. Unpacked, the reports alone take a megabyte."""

PORT = 23917
"""Runs store their endpoint, so the stand-in must be where it was. Systems hand out only higher ports."""
URL = f"http://127.0.0.1:{PORT}"
VARIABLES = {
    "TYPESAFE_BASE_URL": URL,
    "OPENAI_BASE_URL": f"{URL}/v1",
    "ANTHROPIC_BASE_URL": URL,
    **{f"{vendor}_API_KEY": KEY for vendor in ("TYPESAFE", "OPENAI", "ANTHROPIC")},
}

TORN = "billing, or is it my card?"
"""Answered with the tokens `billing` at 0.55 and `card` at 0.45, which begins both of the other options."""
REFUSED = "Nothing can be made of this."


class Evaluated(NamedTuple):
    recipe: str
    model: str | None = None


EVALUATED = {
    "triage": Evaluated("triage.py:triage", "jev-1.13.0"),
    "declared": Evaluated("declared.py:declared", "jev-1.13.0"),
    "lookup": Evaluated("lookup.py:lookup", "jev-1.13.0"),
    "route": Evaluated("route", "jev-1.13.0"),
    "shape": Evaluated("queue.toml", "jev-1.13.0"),
    "openai": Evaluated("triage.py:triage", "openai:chat-model"),
    "anthropic": Evaluated("triage.py:triage", "anthropic:chat-model"),
    "lists": Evaluated("replies.py:articles", "openai:chat-model"),
    "function": Evaluated("app.py:classify"),
    "script": Evaluated("cmd:python app.py"),
    "module": Evaluated("cmd:python -m app"),
    "endpoint": Evaluated(f"{URL}/classify"),
}
"""Each has its cases in `cases/NAME.jsonl`, and its runs in `runs/NAME`."""


def respond(request):
    body = request.body
    sent = json.dumps(body)
    if REFUSED in sent:
        return Reply({"error": {"message": "A planned failure."}}, status=422)
    if request.path == "/classify":
        label, confidence = body["text"].split()[:2]
        return {"label": label, "confidence": float(confidence)}
    if "List help articles" in sent:
        titles = ["Refunds", "Refunds" if "card_lost" in sent else "Invoices"]
        return completion(json.dumps([{"title": title} for title in titles]))
    if not body.get("logprobs"):
        return answer_anything(request)
    if TORN in sent:
        label, chance, others = "billing", 0.55, {"card": 0.45}
    else:  # The alternative names one option and takes all the rest, so these probabilities are exact.
        label, confidence = body["messages"][-1]["content"].rpartition('State: "')[2].split()[:2]
        chance = (1 + 2 * float(confidence)) / 3
        others = {"card_stolen": 1 - chance}
    tokens = [token('{"answer": "'), token(label, chance, others), token('"}')]
    return completion(json.dumps({"answer": label}), logprobs=tokens)


class _AtStoredPort(Server):
    def server_bind(self):
        self.server_address = ("127.0.0.1", PORT)
        super().server_bind()


@contextmanager
def stand_in():
    """Tests that run side by side take turns at the port."""
    deadline = time.monotonic() + 300
    while True:
        try:
            server = _AtStoredPort(respond)
            break
        except OSError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
    with server:
        yield server
