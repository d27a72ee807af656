"""Cases for an application that calls a model by itself, and a stand-in that says back what each case asks for."""

import json

from support.cases import PRICE, system_one
from support.server import Reply, completion, message

PRICES = [PRICE | {"model": "chat-model", "inputPerMillion": 1, "outputPerMillion": 10}]
COST = (100 * 1 + 5 * 10) / 1e6
"""Of one of the stand-in's replies."""
USAGE = {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 105}


def tickets(count):
    return [
        {"id": f"t{n}", "input": {"text": f"billing 0.9 #{n}"}, "expected": {"label": "billing"}, "rationale": "r"}
        for n in range(count)
    ]


def parse(text):
    label, confidence, _ = text.split()
    return label, float(confidence)


def asking(text, **fields):
    return {"model": "chat-model", "max_tokens": 10, "messages": [{"role": "user", "content": text}]} | fields


def stream(*events):
    lines = (
        (f"event: {event['type']}\r\n" if "type" in event else "")
        + f"data: {event if isinstance(event, str) else json.dumps(event)}\r\n\r\n"
        for event in events
    )
    return Reply(f": keep-alive\r\n\r\n{''.join(lines)}".encode(), headers={"Content-Type": "text/event-stream"})


def chunk(text, finish=None, **fields):
    choice = {"index": 0, "delta": {"role": "assistant", "content": text}, "finish_reason": finish}
    return {
        "id": "c",
        "object": "chat.completion.chunk",
        "created": 0,
        "model": "chat-model",
        "choices": [choice],
    } | fields


def _chat_stream(text, body):
    if not body.get("stream_options", {}).get("include_usage"):
        return stream(chunk(text[:3]), chunk(text[3:], "stop"), "[DONE]")
    last = chunk("", choices=[], usage=USAGE)
    return stream(chunk(text[:3], usage=None), chunk(text[3:], "stop", usage=None), last, "[DONE]")


def _message_stream(text):
    return stream(
        {"type": "message_start", "message": message("", stop=None, usage={"input_tokens": 100, "output_tokens": 1})},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    )


def _response(text, is_streamed):
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [part]}
    begun = {"id": "r", "object": "response", "model": "chat-model", "output": [], "error": None, "usage": None}
    whole = begun | {"output": [item], "status": "completed", "usage": {"input_tokens": 100, "output_tokens": 5}}
    events = {"type": "response.created", "response": begun}, {"type": "response.completed", "response": whole}
    return stream(*events) if is_streamed else whole


def echo(request):
    path, body = request.path.partition("?")[0], request.body
    if path.endswith("/systemone"):
        return system_one(body)
    if path.endswith("/embeddings"):
        data = [{"object": "embedding", "index": 0, "embedding": [0.9]}]
        return {"object": "list", "model": "chat-model", "data": data, "usage": {"prompt_tokens": 100}}
    if path.endswith("/responses"):
        return _response(body["input"], body.get("stream"))
    if path.endswith("/count_tokens"):
        return {"input_tokens": 7}
    if path.endswith("/models"):
        return {"object": "list", "data": [{"id": "chat-model"}]}
    if path.endswith("/speech"):
        return Reply(b"\xff\xfb sound", headers={"Content-Type": "audio/mpeg"})
    if path.endswith("/transcriptions"):
        return {"text": "billing 0.9 #0"}
    text = body["messages"][-1]["content"]
    if path.endswith("/messages"):
        return _message_stream(text) if body.get("stream") else message(text)
    return _chat_stream(text, body) if body.get("stream") else completion(text)


def failure(status, said="It went wrong."):
    return Reply({"error": {"message": said}}, status, {"retry-after-ms": 1})
