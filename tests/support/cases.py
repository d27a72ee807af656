"""Cases whose text tells the stand-in model what to answer: "billing 0.9 #7" is billing, at confidence 0.9."""

import json
import re

from support.files import write

ROUTES = {"billing": "Payments", "shipping": "Deliveries", "legal": "Disputes"}
PRICE = {
    "model": "jev-1.13.0",
    "inputPerMillion": 0.042,
    "outputPerMillion": 0,
    "currency": "USD",
    "date": "2026-09-27",
    "source": "A price made up for tests.",
}


def case(number, answer="billing", confidence=0.9, expected="billing", **fields):
    return {
        "id": f"case-{number}",
        "input": {"request": f"{answer} {confidence} #{number}", "routes": ROUTES},
        "expected": {"suggestedRoute": expected},
        "rationale": "Made up for a test.",
    } | fields


def mixed_cases(count, start=0, **fields):
    """Confidence runs through 0.50 to 0.99, and the answers below 0.6 are wrong."""
    return [
        case(number, "shipping" if number % 50 < 10 else "billing", round(0.5 + number % 50 / 100, 2), **fields)
        for number in range(start, start + count)
    ]


def both_splits(development=20, held_out=10):
    return mixed_cases(development) + mixed_cases(held_out, start=1025, split="held-out")


def write_cases(cases, name="cases.jsonl"):
    return write(name, "".join(json.dumps(item) + "\n" for item in cases))


def write_price(name="price.json", **fields):
    return write(name, json.dumps(PRICE | fields))


def scripted(state, labels):
    """The label and the confidence that a state asks for."""
    found = re.search(r"(\w+) ([01](?:\.\d+)?)", json.dumps(state))
    return (found[1], float(found[2])) if found and found[1] in labels else (next(iter(labels)), 0.9)


def system_one(request):
    """A System One response to any request. It also serves as a `client`."""
    answers = {}
    for name, question in request["questions"].items():
        if question["type"] == "noul":
            label, confidence = scripted(request["state"], ["yes", "no"])
            answers[name] = {"type": "noul", "noul": confidence if label == "yes" else 1 - confidence}
            continue
        is_choice = question["type"] == "choice"
        labels = list(question["criteria"]) if is_choice else [str(level) for level in range(len(question["criteria"]))]
        label, confidence = scripted(request["state"], labels)
        rest = (1 - confidence) / len(labels)
        answers[name] = {
            "type": question["type"],
            **({"choice": label} if is_choice else {"score": int(label), "legend": {}}),
            "confidence": confidence,
            "probabilities": {other: rest + confidence * (other == label) for other in labels},
        }
    return {
        "model": request.get("model", "stand-in"),
        "answers": answers,
        "usage": {"input_tokens": 100, "output_tokens": 5},
    }
