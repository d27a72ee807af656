"""A real HTTP server on loopback that speaks System One and both chat protocols."""

import json
import math
import socket
import struct
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.cases import scripted, system_one
from support.runs import zstd

KEY = "sk-planted-0123456789/abcdef"
RESET = object()


@dataclass
class Request:
    path: str
    headers: dict
    body: object


@dataclass
class Reply:
    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


def completion(content, *, finish="stop", logprobs=None, usage=None, **message):
    return {
        "id": "chat-1",
        "object": "chat.completion",
        "created": 0,
        "model": "chat-model",
        "choices": [
            {
                "index": 0,
                "finish_reason": finish,
                "message": {"role": "assistant", "content": content, **message},
                "logprobs": logprobs and {"content": logprobs},
            }
        ],
        "usage": usage or {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 105},
    }


def message(text, *, stop="end_turn", usage=None, blocks=()):
    return {
        "id": "message-1",
        "type": "message",
        "role": "assistant",
        "model": "chat-model",
        "content": [*blocks, *([{"type": "text", "text": text}] if text else [])],
        "stop_reason": stop,
        "usage": usage or {"input_tokens": 100, "output_tokens": 5},
    }


def token(text, probability=1.0, others=None):
    def entry(text, probability):
        return {"token": text, "logprob": math.log(probability), "bytes": list(text.encode())}

    top = [entry(text, probability), *(entry(*other) for other in (others or {}).items())]
    return entry(text, probability) | {"top_logprobs": top}


def answer_anything(request):
    body = request.body
    if "/systemone" in request.path:
        return system_one(body)
    schema = (
        body.get("response_format", {}).get("json_schema") or body.get("output_config", {}).get("format") or {}
    ).get("schema")
    if schema is None or "answer" not in schema.get("properties", {}):
        text, tokens = "Hello.", None
    else:
        state = (
            next(item for item in body["messages"] if item["role"] == "user")["content"]
            .rpartition("State: ")[2]
            .partition("\n")[0]
        )
        label, confidence = scripted(state, schema["properties"]["answer"]["enum"])
        text = json.dumps(
            {"answer": label} | ({"confidence": confidence} if "confidence" in schema["properties"] else {})
        )
        tokens = [token('{"answer": "'), token(label, confidence), token('"}')] if body.get("logprobs") else None
    return message(text) if request.path.endswith("/messages") else completion(text, logprobs=tokens)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        raw = zstd.decompress(raw) if self.headers.get("Content-Encoding") == "zstd" else raw
        given = raw if "multipart" in self.headers.get("Content-Type", "") else json.loads(raw or "null")
        request = Request(self.path, {name.lower(): value for name, value in self.headers.items()}, given)
        self.server.requests.append(request)
        reply = self.server.respond(request)
        if reply is RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
            return
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in ({"Content-Type": "application/json", "Content-Length": len(body)} | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_POST  # noqa: N815

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    """Set `respond` to a function from a `Request` to a body, a `Reply` or `RESET`."""

    request_queue_size = 512

    def __init__(self, respond=answer_anything):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.respond = respond

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """Clients that time out or are killed hang up, which is what many tests are about."""
