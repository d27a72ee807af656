"""Seeded routing cases, and the answer that the stand-in model gives to each."""

import json
import random
import zlib
from pathlib import Path

ROUTES = {
    "billing": "Charges, invoices and refunds",
    "shipping": "Deliveries and tracking",
    "account": "Sign-in and profile",
    "technical": "Faults in the site or the app",
    "product": "Questions before a purchase",
}
QUESTION = "Which route should handle this request?"


def answer(text, labels):
    """The true label, the model's label and its confidence. A confident answer is more often right."""
    draw = zlib.crc32(text.encode())
    confidence = 1 - (draw % 97 / 97) ** 2
    truth = draw // 97 % len(labels)
    right = draw // 9973 % 100 < 50 + 50 * confidence
    return labels[truth], labels[truth if right else (truth + 1) % len(labels)], round(confidence, 2)


def tickets(count, words=19):
    """Texts of about 100 characters, with the demo tickets' word frequencies so that they compress as prose does."""
    from rehear.catalog.demo import demo_cases

    vocabulary = [word for case in demo_cases() for word in case.input["request"].split() if word.isascii()]
    chance = random.Random(count)
    for _ in range(count):
        yield " ".join(chance.choices(vocabulary, k=words))


def labelled(count, routes=ROUTES, words=19):
    labels = list(routes)
    for number, text in enumerate(tickets(count, words)):
        yield f"case-{number}", text, answer(text, labels)[0]


def route_cases(count, routes=ROUTES, words=19):
    for name, text, label in labelled(count, routes, words):
        given = {"request": text, "routes": routes}
        yield {"id": name, "input": given, "expected": {"suggestedRoute": label}, "rationale": "Generated."}


def write_lines(path, records):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    return path
