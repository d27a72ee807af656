"""A stand-in model that costs as little as possible, so that the client is what is measured.

`/LATENCY_MS/v1/systemone` speaks System One and `/LATENCY_MS/v1/chat/completions` speaks OpenAI's chat.
"""

import asyncio
import contextlib
import math
import re
import subprocess
import sys

import msgspec
import uvloop

from speed.workload import ROUTES, answer

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_ESCAPES = ("__review__", "unknown")


def _system_one(request):
    state = request["state"]
    answers = {}
    for name, question in request["questions"].items():
        labels = list(question["criteria"])
        text = state.get("request", name)
        _, label, confidence = answer(text, [label for label in labels if label not in _ESCAPES])
        rest = round((1 - confidence) / len(labels), 2)
        probabilities = dict.fromkeys(labels, rest) | {label: round(max(rest, 1 - rest * (len(labels) - 1)), 2)}
        answers[name] = {"type": "choice", "choice": label, "confidence": confidence, "probabilities": probabilities}
    return {"model": "jev-1.13.0", "answers": answers, "usage": {"input_tokens": 400, "output_tokens": 12}}


def _chat(request):
    prompt = request["messages"][-1]["content"]
    _, label, confidence = answer(prompt, list(ROUTES))
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": label}}
    if request.get("logprobs"):
        parts = [('{"answer":"', 1), (label, max(confidence, 0.01)), ('"}', 1)]
        choice["message"]["content"] = "".join(text for text, _ in parts)
        tokens = [{"token": text, "logprob": math.log(share)} for text, share in parts]
        choice["logprobs"] = {"content": [token | {"top_logprobs": [token]} for token in tokens]}
    elif "artistName" in prompt:
        rows = [
            {"artistName": f"Act {n}", "reasoning": "Fits. " * 30, "confidence": 0.5, "genres": []} for n in range(18)
        ]
        choice["message"]["content"] = msgspec.json.encode(rows).decode()
    usage = {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 105}
    return {"id": "1", "object": "chat.completion", "created": 0, "model": "chat", "choices": [choice], "usage": usage}


class _Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self._transport, self._received = transport, b""

    def data_received(self, data):
        self._received += data
        head, found, body = self._received.partition(b"\r\n\r\n")
        if not found or len(body) < int(_LENGTH.search(head)[1]):
            return
        self._received = b""
        respond = _system_one if b"/systemone" in head else _chat
        reply = msgspec.json.encode(respond(msgspec.json.decode(body)))
        reply = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b" % (
            len(reply),
            reply,
        )
        if latency := int(head.split(b"/", 2)[1]):
            asyncio.get_running_loop().call_later(latency / 1000, self._transport.write, reply)
        else:
            self._transport.write(reply)


async def _serve():
    server = await asyncio.get_running_loop().create_server(_Connection, "127.0.0.1", 0, backlog=2048)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


@contextlib.contextmanager
def running():
    """The URL of the server, which runs in a process of its own."""
    with subprocess.Popen([sys.executable, "-m", __name__], stdout=subprocess.PIPE) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


if __name__ == "__main__":
    uvloop.run(_serve())
