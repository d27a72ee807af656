"""Confidence from logprobs is exact or lower, whatever the tokens and whatever the server makes of them."""

import json
import random
import re
from collections import Counter

import pytest
from support.cases import mixed_cases
from support.runs import live_run
from support.server import Reply, answer_anything, completion, token

import rehear

OPENING, CLOSING = token('{"answer":"'), token('"}')
LABELS = ["card", "card_lost", "card_stolen", "care", "c", "none", "no", "No", "__review__", 'a "b"', "caf\xe9"]


def question_for(labels):
    if labels == ["yes", "no"]:
        return rehear.YesNo("?")
    return rehear.Score("?", labels) if labels[0] == "0" else rehear.Choose("?", dict.fromkeys(labels))


@rehear.recipe(min_confidence=None)
async def asked(given: dict, ctx: rehear.Context) -> dict:
    question = question_for(given["labels"])
    answer = (await ctx.ask({"q": question}, state=f"#{given.get('tree')}#"))["q"]
    if isinstance(question, rehear.YesNo):
        return {"label": "yes" if answer.yes else "no", "sure": answer.confidence, "total": 1}
    if isinstance(question, rehear.Score):
        return {"label": str(answer.level), "sure": answer.confidence, "total": sum(answer.probabilities)}
    return {"label": answer.choice, "sure": answer.confidence, "total": sum(answer.probabilities.values())}


def spoken(*tokens):
    return completion("".join(part["token"] for part in tokens), logprobs=list(tokens))


def answer_to(server, reply, labels):
    server.respond = lambda request: reply
    result = rehear.decide(asked, {"labels": labels}, model="openai:m")
    return result["label"], round(result["sure"], 3)


def token_tree(draw, labels):
    """Every reply that a made-up model can give, as its tokens and its label, with its probability."""
    weights = Counter()
    for label in labels:
        for _ in range(draw.randint(1, 3)):
            text = f":{json.dumps(label, ensure_ascii=False)}}}"
            cuts = [at for at in range(1, len(text)) if draw.random() < (0.8 if at == 2 else 0.2)]
            tokens = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
            weights[('{"answer"', *tokens), label] += draw.random() ** 4 + 1e-6
    return {reply: weight / weights.total() for reply, weight in weights.items()}


def greedy_reply(tree, listed):
    said, tokens = (), []
    while True:
        following = Counter()
        for (path, _), probability in tree.items():
            if path[: len(said)] == said and path != said:
                following[path[len(said)]] += probability
        if not following:
            return spoken(*tokens)
        (best, chance), *others = [(text, mass / following.total()) for text, mass in following.most_common(listed)]
        said += (best,)
        tokens.append(token(best, chance, dict(others)))


def exact_confidence(tree, labels, label):
    chances = [sum(chance for (_, given), chance in tree.items() if given == one) for one in labels]
    count, place = len(labels), labels.index(label)
    if labels == ["yes", "no"]:
        return max(chances[place], 0.5)
    if labels[0] == "0":
        by_chance = sum(abs(level - (count - 1) / 2) for level in range(count)) / count
        return max(0, 1 - sum(chance * abs(level - place) for level, chance in enumerate(chances)) / by_chance)
    return max(0, (chances[place] - 1 / count) / (1 - 1 / count))


def test_confidence_never_exceeds_that_of_the_enumerated_token_tree(server):
    draw = random.Random(0)
    kinds = [
        lambda: draw.sample(LABELS, draw.randint(2, 7)),
        lambda: ["yes", "no"],
        lambda: list("0123456789"[: draw.randint(2, 10)]),
    ]
    labels = [kinds[number % 3]() for number in range(600)]
    trees = [token_tree(draw, offered) for offered in labels]
    replies = [greedy_reply(tree, draw.choice([1, 2, 3, 5, 20])) for tree in trees]
    server.respond = lambda request: replies[int(re.search(r"#(\d+)#", request.body["messages"][1]["content"])[1])]
    cases = [
        {"id": str(number), "input": {"labels": offered, "tree": number}, "expected": {"total": 1}, "rationale": "r"}
        for number, offered in enumerate(labels)
    ]

    gaps = []
    for row in live_run(cases, asked, model="openai:m").rows():
        number = int(row.id)
        gaps.append(exact_confidence(trees[number], labels[number], row.result["label"]) - row.result["sure"])
        assert row.result["total"] == pytest.approx(1)

    assert min(gaps) > -2e-6  # Confidences are rounded to six places.
    assert sum(gap < 2e-6 for gap in gaps) > len(cases) / 3


@pytest.mark.parametrize(
    ("tokens", "labels", "expected"),
    [
        (
            [OPENING, token("none", 0.8, {"candidate": 0.2}), CLOSING],
            ["candidate_0", "candidate_1", "none", "ambiguous"],
            ("none", 0.733),
        ),
        (
            [OPENING, token("billing", 0.55, {"card": 0.45}), CLOSING],
            ["billing", "card_lost", "card_stolen"],
            ("billing", 0.325),
        ),
        ([OPENING, token("yes", 0.55, {"No": 0.25, " no": 0.15, "no": 0.05}), CLOSING], ["yes", "no"], ("yes", 0.55)),
        ([OPENING, token("a", 0.4, {"b": 0.3, "bb": 0.3}), CLOSING], ["a", "bbb"], ("bbb", 0.2)),
        ([OPENING, token("a", 0.4, {"b": 0.3, 'b"}': 0.3}), CLOSING], ["a", "b", "bc"], ("a", 0.1)),
        ([token('{"answer'), token('":"', 0.6, {'":"_': 0.4}), token("a"), CLOSING], ["a", "_b"], ("a", 0.2)),
        ([OPENING, token("\\u00"), token("e9", 0.6, {"e8": 0.4}), CLOSING], ["\xe8", "\xe9"], ("\xe9", 0.2)),
        ([token("Card"), token("_lost", 0.6, {"_fee": 0.4})], ["card_fee", "card_lost"], ("card_lost", 0.2)),
        ([token("card")], ["card_lost", "card"], ("card", 0)),
        ([OPENING, token("b", 0.6), CLOSING, OPENING, token("b"), CLOSING], ["a", "b"], ("b", 0.2)),
        (
            [token("<think>"), OPENING, token("a"), token("</think>"), OPENING, token("b", 0.6), CLOSING],
            ["a", "b"],
            ("b", 0.2),
        ),
    ],
    ids=[
        "shared beginning",
        "shared beginning of two",
        "other spellings",
        "a rival is proven likelier",
        "a rival may be likelier",
        "the opening runs on",
        "escaped",
        "capitalised",
        "unfinished",
        "said twice",
        "drafted while thinking",
    ],
)
def test_doubt_is_never_counted_for_the_answer(server, tokens, labels, expected):
    assert answer_to(server, spoken(*tokens), labels) == expected


@pytest.mark.parametrize("logprob", [-9999.0, None, 0.9])
@pytest.mark.parametrize(
    ("labels", "floor"), [(["a", "b", "c"], 0), (["yes", "no"], 0.5), (["0", "1", "2"], 0)], ids=str
)
def test_an_answer_with_no_probability_stays_the_answer_and_has_no_confidence(server, labels, floor, logprob):
    unlikely = token(labels[1]) | {"logprob": logprob, "top_logprobs": token(labels[0], 0.99)["top_logprobs"]}
    assert answer_to(server, spoken(OPENING, unlikely, CLOSING), labels) == (labels[1], floor)


@pytest.mark.parametrize("written", ["null", "-Infinity", '"-Infinity"', "NaN", "-1e999"])
def test_an_impossible_alternative_counts_for_nothing(server, written):
    answer = token("b", 0.9, {"a": 0.1})
    answer["top_logprobs"].append({"token": "c", "logprob": "HERE"})
    body = json.dumps(spoken(OPENING, answer, CLOSING)).replace('"HERE"', written).encode()
    assert answer_to(server, Reply(body), ["a", "b", "c"]) == ("b", 0.85)


def drafted(request):
    reply = answer_anything(request)
    for placeholder in (reply["choices"][0]["logprobs"] or {"content": []})["content"][1:]:
        placeholder |= {"logprob": 0.0, "top_logprobs": []}
    return reply


def test_the_placeholders_of_speculative_decoding_stop_the_run(server):
    server.respond = drafted
    with pytest.raises(rehear.Stopped, match=r"confidence='stated'.*speculative"):
        live_run(mixed_cases(50), model="openai:m", out="run")
    assert len(server.requests) <= 4
    stated = rehear.Model("openai:m", confidence="stated")
    assert live_run(mixed_cases(50), model=stated, out="run", resume=True).report.completed == 50


def test_placeholders_later_in_a_run_are_not_certainty_either(server):
    server.respond = lambda request: (drafted if len(server.requests) == 3 else answer_anything)(request)
    assert live_run(mixed_cases(5), model="openai:m", concurrency=1).report.errors == {"no-logprobs": 1}


def test_real_certainty_is_kept(server):
    assert answer_to(server, spoken(OPENING, token("b"), CLOSING), ["a", "b"]) == ("b", 1)


@pytest.mark.parametrize("labels", [["card", "care"], ["yes", "no"]])
def test_confidences_that_crowd_against_one_keep_their_order(server, labels):
    def sure(doubt):
        server.respond = lambda request: spoken(OPENING, token(labels[1], 1 - doubt), CLOSING)
        return rehear.decide(asked, {"labels": labels}, model="openai:m")["sure"]

    assert 0.9999 < sure(2e-7) < sure(1e-7) < sure(1e-10) < 1
