"""A stand-in model whose answer to each question is given by name."""

import msgspec

import rehear
from support.cases import system_one


def answering(**script):
    """A `client`. Each answer is "label confidence", as in decision="allow 0.9" or gate="no 0.8"."""

    def client(request):
        client.requests.append(request)
        response = system_one(request)
        for name in request["questions"].keys() & script.keys():
            alone = {"state": script[name], "questions": {name: request["questions"][name]}}
            response["answers"] |= system_one(alone)["answers"]
        return response

    client.requests = []
    return client


def decided(recipe, given, threshold=None, /, **script):
    """The result as JSON values."""
    return msgspec.to_builtins(rehear.decide(recipe, given, client=answering(**script), min_confidence=threshold))


def items(*ids):
    return [{"id": name, "text": f"About {name}"} for name in ids]


def criteria(*ids):
    return [{"id": name, "description": f"About {name}"} for name in ids]


def labelled(given, expected, number=1):
    return {"id": f"case-{number}", "input": given, "expected": expected, "rationale": "Made up for a test."}
